//! The README's rule, run by the one file that `cargo install` leaves.

use std::fs;
use std::process::Command;

use epilogue_tests::servers::Minio;
use epilogue_tests::{Build, ControlPlane, Host, documented_rule, finalizers, until};
use serde_json::json;

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_namespace_takes_its_bucket_along_with_no_plugin_on_disk() {
    let (plane, minio) = tokio::join!(ControlPlane::start(), Minio::start(&[]));
    let (plane, (root, binary)) = (plane.unwrap(), Build::installed());
    let rule = documented_rule("README.md", "bucket").replace("https://s3.eu-west-1.amazonaws.com", &minio.url);
    assert!(!rule.contains("https://"), "the rule would leave this machine");
    fs::create_dir(root.path().join("rules")).unwrap();
    fs::write(root.path().join("rules/previews.yaml"), rule).unwrap();
    let mut command = Command::new(binary);
    command.env_clear().env("KUBECONFIG", plane.kubeconfig()).current_dir(root.path());
    command.env("AWS_ACCESS_KEY_ID", Minio::KEY_ID).env("AWS_SECRET_ACCESS_KEY", Minio::SECRET_KEY);
    let _host = Host::spawn(command.args(["run", "--plugin-dir", "rules/", "--admin-addr", "127.0.0.1:0"]));

    minio.make_bucket("acme-pr-7").await;
    minio.put("acme-pr-7", "index.html").await;
    let (api, path) = (plane.api().await, "/api/v1/namespaces/pr-7");
    let namespace = json!({"metadata": {"name": "pr-7", "labels": {"example.com/preview": "yes"}}});
    api.call("POST", "/api/v1/namespaces", Some(&namespace)).await.unwrap();
    until("it is protected", async || api.get(path).await.filter(|found| finalizers(found) == ["epilogue.dev/bucket"]))
        .await;
    api.call("DELETE", path, None).await.unwrap();
    until("it is gone", async || api.get(path).await.is_none().then_some(())).await;
    assert!(!minio.has_bucket("acme-pr-7").await);
}
