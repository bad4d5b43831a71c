//! The bundled plugin `s3-bucket`, against MinIO.

use epilogue_tests::Scene;
use epilogue_tests::servers::Minio;
use serde_json::json;

use super::{reload, s3_auth, write_s3_rule};
use crate::logins::{assert_hidden, from_secret, record, start_verbose};

const AWKWARD: [&str; 10] =
    ["a b+c", "é/😀", "x&y<z>", "100%25", "q?x=1#f", " padded ", "folder/", "line\r\nbreak", "bell\u{7}/x y", "]]>'\""];

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn every_version_marker_and_upload_goes_and_no_other_bucket_is_touched() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    minio.make_versioned_bucket("env-a").await;
    for bucket in ["env-ab", "env-plain"] {
        minio.make_bucket(bucket).await;
    }
    for key in AWKWARD {
        for bucket in ["env-a", "env-a", "env-ab", "env-plain"] {
            minio.put(bucket, key).await;
        }
        minio.ok("DELETE", &Minio::path("env-a", key), &[], "").await;
        minio.ok("POST", &format!("{}?uploads", Minio::path("env-a", &format!("{key}.part"))), &[], "").await;
    }
    let (versions, others) = (minio.keys("env-a", "versions").await, minio.keys("env-ab", "versions").await);
    assert_eq!((minio.keys("env-a", "uploads").await.len(), others.len()), (AWKWARD.len(), AWKWARD.len()));
    write_s3_rule(&scene, &minio, &s3_auth(&scene).await, json!({}));
    let host = start_verbose(&scene).await;

    scene.protected("plain", json!({})).await;
    let tried = record(&scene, "plain").await;
    assert!(tried.contains("withheld  POST") && tried.contains("<Key>x&#38;y&#60;z&#62;</Key>"), "{tried}");
    assert_eq!(minio.keys("env-plain", "versions").await, others);
    scene.delete("plain").await;
    // MinIO lists the uploads of env-a for this bucket too.
    scene.gone("plain").await;
    assert_eq!(minio.keys("env-a", "uploads").await.len(), AWKWARD.len());
    scene.doomed("a").await;
    scene.doomed("never-made").await;
    scene.all_gone().await;
    assert!(!minio.has_bucket("env-a").await && !minio.has_bucket("env-plain").await);
    assert_eq!(minio.keys("env-ab", "versions").await, others);
    host.logs(&format!("deleted env-a, with {} versions deleted and 10 uploads aborted", versions.len())).await;
    host.logs("there is no bucket env-never-made").await;
    assert_hidden(&scene, &host, &tried, &[Minio::KEY_ID, Minio::SECRET_KEY]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_prefix_takes_only_its_own_keys_and_leaves_the_bucket() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    minio.make_versioned_bucket("shared").await;
    for key in ["a b/env-a/x", "a b/env-a/deep/er", "a b/env-ab/x", "a b/env-a.log"] {
        minio.put("shared", key).await;
        minio.ok("POST", &format!("{}?uploads", Minio::path("shared", key)), &[], "").await;
    }
    let prefix = "a b/{{ object.?data.?folder.orValue('') }}/";
    write_s3_rule(&scene, &minio, &s3_auth(&scene).await, json!({"bucket": "shared", "prefix": prefix}));
    let _host = scene.start().await;
    scene.doomed("blank").await;
    scene.held("blank", "stalled", "has a segment that is empty").await;
    scene.protected("a", json!({"data": {"folder": "env-a"}})).await;
    scene.delete("a").await;
    scene.gone("a").await;
    for list in ["versions", "uploads"] {
        let mut left = minio.keys("shared", list).await;
        left.sort();
        assert_eq!(left, ["a b/env-a.log", "a b/env-ab/x"], "{list}");
    }
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_large_bucket_takes_several_attempts_and_shows_its_progress() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    minio.make_bucket("env-a").await;
    minio.fill("env-a", 5100).await;
    write_s3_rule(&scene, &minio, &s3_auth(&scene).await, json!({}));
    let host = scene.start().await;
    scene.doomed("a").await;
    scene.gone("a").await;
    assert!(!minio.has_bucket("env-a").await);
    let is_progress =
        |body: &str| body.contains("status.epilogue.dev") && body.contains("emptying env-a: 5000 versions deleted");
    assert!(scene.proxy.received().iter().any(|request| is_progress(&request.body)));
    host.logs("with 5100 versions deleted").await;
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_lock_and_a_denied_delete_stall_and_say_so() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    minio.ok("PUT", "/env-locked", &[("x-amz-bucket-object-lock-enabled", "true")], "").await;
    let hold = async |status, md5| {
        minio
            .ok(
                "PUT",
                "/env-locked/evidence?legal-hold",
                &[("content-md5", md5)],
                format!("<LegalHold><Status>{status}</Status></LegalHold>"),
            )
            .await
    };
    minio.make_bucket("env-denied").await;
    for (bucket, key) in [("env-locked", "evidence"), ("env-locked", "other"), ("env-denied", "a")] {
        minio.put(bucket, key).await;
    }
    hold("ON", "oK1+ndJbG6HuGA87LDxznw==").await;
    let aws = s3_auth(&scene).await;
    write_s3_rule(&scene, &minio, &aws, json!({}));
    let host = start_verbose(&scene).await;
    scene.doomed("locked").await;
    let status = scene.held("locked", "stalled", "object lock").await;
    assert!(status["reason"].as_str().unwrap().contains("cannot delete \"evidence\""), "{status}");
    assert_eq!(minio.keys("env-locked", "versions").await, ["evidence"]);
    hold("OFF", "An8G3mv4SfhAibzslQjGDw==").await;
    scene.gone("locked").await;

    let [id, key, token] =
        minio.temporary_keys(&["s3:ListBucket", "s3:ListBucketVersions", "s3:ListBucketMultipartUploads"]).await;
    scene.put_secret(&scene.host_namespace, "reader", json!({"id": id, "key": key, "token": token})).await;
    let mut reader = aws;
    for (field, key) in [("accessKeyId", "id"), ("secretAccessKey", "key"), ("sessionToken", "token")] {
        reader[field] = from_secret("reader", key);
    }
    reload(&host, || write_s3_rule(&scene, &minio, &reader, json!({}))).await;
    scene.doomed("denied").await;
    scene.held("denied", "stalled", "cannot delete \"a\": AccessDenied").await;
    assert_hidden(&scene, &host, "", &[&id, &key, &token]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn virtual_host_addressing_works_and_the_wrong_addressing_is_not_taken_for_done() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[("MINIO_DOMAIN", "s3.test")]).await);
    minio.make_bucket("env-a").await;
    minio.put("env-a", "a b+c").await;
    let aws = s3_auth(&scene).await;
    let write = |domain: &str| {
        let config = json!({"endpoint": format!("http://{domain}"), "bucket": "env-{{ object.metadata.name }}", "addressing": "VirtualHost"});
        let grant =
            json!({"url": format!("http://*.{domain}"), "methods": ["GET", "POST", "DELETE"], "auth": {"aws": aws}});
        scene.write_rule("main", json!({"plugin": "s3-bucket", "config": config, "allow": {"http": [grant]}}));
    };
    write("unknown.test");
    // No name resolves to loopback everywhere, so MinIO is given as the proxy, and sees the name that way.
    let host = epilogue_tests::Host::spawn(scene.host_command().env("HTTP_PROXY", &minio.url));
    host.ready().await;
    scene.doomed("a").await;
    scene.held("a", "stalled", "GET http://env-a.unknown.test/ answered").await;
    write("s3.test");
    scene.gone("a").await;
    assert!(!minio.has_bucket("env-a").await);
}
