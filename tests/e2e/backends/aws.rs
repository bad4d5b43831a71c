//! `auth.aws`, whose signatures and logins MinIO checks.

use epilogue_tests::servers::Minio;
use epilogue_tests::{Backend, Host, Kind, Reply, Scene, until};
use serde_json::{Value, json};

use super::{reload, s3_auth, write_s3_rule};
use crate::logins::{assert_hidden, start_verbose};

const ACCOUNT: Kind = Kind { api_version: "v1", kind: "ServiceAccount", plural: "serviceaccounts", namespaced: true };

async fn cleans(scene: &Scene, minio: &Minio, name: &str) {
    let bucket = format!("env-{name}");
    minio.make_bucket(&bucket).await;
    minio.put(&bucket, "key").await;
    scene.doomed(name).await;
    scene.gone(name).await;
    assert!(!minio.has_bucket(&bucket).await);
}

fn aws(mut keys: Value) -> Value {
    (keys["region"], keys["service"]) = (json!(Minio::REGION), json!("s3"));
    keys
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_wrong_key_names_its_secret_and_a_rotation_needs_no_reload() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    let (auth, home) = (s3_auth(&scene).await, &scene.host_namespace);
    scene.put_secret(home, "s3", json!({"id": Minio::KEY_ID, "key": "a-stale-secret-key"})).await;
    write_s3_rule(&scene, &minio, &auth, json!({}));
    let host = start_verbose(&scene).await;
    scene.doomed("a").await;
    let status = scene.held("a", "stalled", "answered 403 SignatureDoesNotMatch").await;
    let origins = format!("the host sent a signature from key id of Secret {home}/s3 and key key of Secret {home}/s3");
    assert!(status["reason"].as_str().unwrap().ends_with(&origins), "{status}");
    s3_auth(&scene).await;
    scene.gone("a").await;
    assert_eq!(host.lines("loaded the plugin directory").len(), 1);
    assert_hidden(&scene, &host, "", &[Minio::KEY_ID, Minio::SECRET_KEY, "a-stale-secret-key"]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn the_hosts_signature_replaces_the_plugins_own() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    minio.make_bucket("files").await;
    minio.put("files", "a b+(c)/d").await;
    let headers = json!({
        "Authorization": "AWS4-HMAC-SHA256 Credential=dummy/20200101/x/s3/aws4_request, SignedHeaders=host, Signature=0",
        "X-Amz-Date": "20200101T000000Z", "X-Amz-Security-Token": "dummy", "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD",
    });
    let url = format!(
        "{}/files/a%20b+(c)%2Fd?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=dummy&X-Amz-Signature=0",
        minio.url
    );
    let signed = json!({"url": minio.url, "methods": ["GET"], "auth": {"aws": s3_auth(&scene).await}});
    let calls = ["http", "wasiHttp"].map(|import| json!({import: {"method": "GET", "url": url, "headers": headers}}));
    scene.write_puppet("main", json!({"calls": calls}), json!({"allow": {"http": [signed, scene.grant(json!({}))]}}));
    let host = start_verbose(&scene).await;
    scene.doomed("a").await;
    let report = scene.reports(1).await.remove(0);
    assert_eq!([0, 1].map(|call| &report["results"][call]["body"]), ["content"; 2], "{report}");
    assert_hidden(&scene, &host, &report.to_string(), &[Minio::KEY_ID, Minio::SECRET_KEY]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_service_accounts_token_buys_a_role_as_a_web_identity_or_from_the_environment() {
    let (scene, issuer) = (Scene::new().await, Backend::start().await);
    // MinIO fetches the API server's keys from here, since it has no credentials to ask there.
    let keys = scene.api.get("/openid/v1/jwks").await.unwrap();
    let discovery = json!({"issuer": "https://kubernetes.default.svc", "jwks_uri": format!("{}/keys", issuer.url)});
    issuer.answer(move |request| {
        Reply::status(200).body(if request.path == "/keys" { &keys } else { &discovery }.to_string())
    });
    let openid = [
        ("MINIO_IDENTITY_OPENID_CONFIG_URL", &*issuer.url),
        ("MINIO_IDENTITY_OPENID_CLIENT_ID", "sts.amazonaws.com"),
        ("MINIO_IDENTITY_OPENID_ROLE_POLICY", "readwrite"),
    ];
    let minio = Minio::start(&openid).await;
    let role = until("MinIO names the role", async || {
        minio.log().split_whitespace().find(|word| word.starts_with("arn:minio:iam")).map(str::to_owned)
    })
    .await;
    scene.create_other(ACCOUNT, "cleaner", json!({"metadata": {"namespace": scene.host_namespace}})).await;
    let request = json!({"spec": {"audiences": ["sts.amazonaws.com"]}});
    let issued = scene
        .api
        .call("POST", &format!("{}/cleaner/token", ACCOUNT.path(&scene.host_namespace)), Some(&request))
        .await
        .unwrap();
    let projected = issued["status"]["token"].as_str().unwrap();
    scene.write(".token", "not.a.token");

    let identity = |audience| {
        aws(
            json!({"webIdentity": {"roleArn": role, "stsUrl": minio.url, "token": {"serviceAccountToken": {"audience": audience, "name": "cleaner"}}}}),
        )
    };
    write_s3_rule(&scene, &minio, &identity("elsewhere"), json!({}));
    let mut command = scene.host_command();
    command.env("AWS_ROLE_ARN", &role).env("AWS_ENDPOINT_URL_STS", &minio.url).args(["--log-level", "trace"]);
    let host = Host::spawn(command.env("AWS_WEB_IDENTITY_TOKEN_FILE", scene.plugin_dir.join(".token")));
    host.ready().await;
    scene.doomed("a").await;
    scene
        .held(
            "a",
            "stalled",
            &format!("cannot log in with a token of service account cleaner for elsewhere as {role}: POST"),
        )
        .await;
    write_s3_rule(&scene, &minio, &identity("sts.amazonaws.com"), json!({}));
    scene.gone("a").await;
    cleans(&scene, &minio, "b").await;

    reload(&host, || write_s3_rule(&scene, &minio, &aws(json!({"fromEnvironment": true})), json!({}))).await;
    scene.doomed("c").await;
    scene.held("c", "stalled", &format!(".token as {role}: POST")).await;
    scene.write(".token", projected);
    scene.gone("c").await;
    cleans(&scene, &minio, "d").await;
    // Each JWT begins so.
    assert_hidden(&scene, &host, "", &[projected, "eyJhbGciOi"]);
}

/// The agent of EKS Pod Identity runs only on EKS, so a scripted server hands out MinIO's keys in its place.
#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn the_pods_agent_gives_keys_once_and_an_empty_environment_says_what_is_missing() {
    let (scene, minio, agent) = (Scene::new().await, Minio::start(&[]).await, Backend::start().await);
    let [id, key, token] = minio.temporary_keys(&["s3:*"]).await;
    let expiry = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    agent
        .always(Reply::status(200).body(
            json!({"AccessKeyId": id, "SecretAccessKey": key, "Token": token, "Expiration": expiry}).to_string(),
        ));
    write_s3_rule(&scene, &minio, &aws(json!({"fromEnvironment": true})), json!({}));
    let bare = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "stalled", "the host's environment has no AWS role").await;
    drop(bare);

    scene.write(".token", "the-pods-own-token\n");
    let mut command = scene.host_command();
    command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/v1/credentials", agent.url));
    let host = Host::spawn(command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", scene.plugin_dir.join(".token")));
    scene.gone("a").await;
    cleans(&scene, &minio, "b").await;
    let asked: Vec<_> = agent.received().iter().map(|request| request.header("authorization").to_owned()).collect();
    assert_eq!(asked, ["the-pods-own-token"]);
    assert_hidden(&scene, &host, "", &[&id, &key, &token, "the-pods-own-token"]);
}
