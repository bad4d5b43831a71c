//! MinIO, and a client for it.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4::SigningParams;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::launch::{Launch, client};

pub struct Minio {
    pub url: String,
    launch: Launch,
    client: reqwest::Client,
}

impl Minio {
    pub const KEY_ID: &str = "AKIAEPILOGUETEST";
    pub const SECRET_KEY: &str = "s3/secret+key=0123456789";
    pub const REGION: &str = "eu-west-1";

    pub async fn start(more: &[(&str, &str)]) -> Self {
        let settings = [
            ("MINIO_ROOT_USER", Self::KEY_ID),
            ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY),
            ("MINIO_SITE_REGION", Self::REGION),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
        ];
        let mut launch =
            settings.iter().chain(more).fold(Launch::new(), |launch, (name, value)| launch.with(name, value));
        launch.start(&["minio", "server", "--address", &launch.address(), "data"]).await;
        launch.answers("/minio/health/cluster").await;
        Self { url: format!("http://{}", launch.address()), launch, client: client() }
    }

    pub fn log(&self) -> String {
        self.launch.log()
    }

    pub async fn make_bucket(&self, name: &str) {
        self.ok("PUT", &format!("/{name}"), &[], "").await;
    }

    pub async fn make_versioned_bucket(&self, name: &str) {
        self.make_bucket(name).await;
        let on = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
        self.ok("PUT", &format!("/{name}?versioning"), &[], on).await;
    }

    pub async fn put(&self, bucket: &str, key: &str) {
        self.ok("PUT", &Self::path(bucket, key), &[], "content").await;
    }

    /// Many small objects, in archives that MinIO unpacks.
    pub async fn fill(&self, bucket: &str, count: usize) {
        const BATCH: usize = 5000;
        for start in (0..count).step_by(BATCH) {
            let files = tempfile::tempdir_in(self.launch.path("")).unwrap();
            let names: Vec<_> =
                (start..count.min(start + BATCH)).map(|number| format!("{:03}/{number:06}", number / 1000)).collect();
            for file in names.iter().map(|name| files.path().join(name)) {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, "content").unwrap();
            }
            let archive =
                std::process::Command::new("tar").current_dir(&files).arg("-c").args(names).output().unwrap().stdout;
            self.ok("PUT", &format!("/{bucket}/batch.tar"), &[("x-amz-meta-snowball-auto-extract", "true")], archive)
                .await;
        }
    }

    pub async fn has_bucket(&self, name: &str) -> bool {
        match self.send("s3", "HEAD", &format!("/{name}"), &[], Vec::new()).await {
            (status @ (200 | 404), _) => status == 200,
            other => panic!("{other:?}"),
        }
    }

    /// The key of each of the first 1,000 `versions` or `uploads`.
    pub async fn keys(&self, bucket: &str, of: &str) -> Vec<String> {
        let listing = self.ok("GET", &format!("/{bucket}?{of}&encoding-type=url"), &[], "").await;
        let decode = |key: &String| percent_decode_str(&key.replace('+', " ")).decode_utf8().unwrap().into_owned();
        Self::texts(&listing, "Key").iter().map(decode).collect()
    }

    /// The id, secret and session token of keys that may do only these things.
    pub async fn temporary_keys(&self, actions: &[&str]) -> [String; 3] {
        let statement = serde_json::json!({"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]});
        let policy = serde_json::json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let form =
            format!("Action=AssumeRole&Version=2011-06-15&Policy={}", utf8_percent_encode(&policy, NON_ALPHANUMERIC));
        let (status, reply) =
            self.send("sts", "POST", "/", &[("content-type", "application/x-www-form-urlencoded")], form.into()).await;
        assert_eq!(status, 200, "{reply}");
        ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|name| Self::texts(&reply, name).remove(0))
    }

    pub fn path(bucket: &str, key: &str) -> String {
        const RESERVED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        format!("/{bucket}/{}", utf8_percent_encode(key, RESERVED))
    }

    pub fn texts(xml: &str, name: &str) -> Vec<String> {
        let document = roxmltree::Document::parse(xml).unwrap();
        document
            .descendants()
            .filter(|node| node.has_tag_name(name))
            .filter_map(|node| node.text())
            .map(str::to_owned)
            .collect()
    }

    pub async fn ok(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> String {
        let (status, reply) = self.send("s3", method, path, headers, body.into()).await;
        assert!(status < 300, "{method} {path} answered {status}: {reply}");
        reply
    }

    async fn send(
        &self,
        service: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> (u16, String) {
        let (url, identity) = (
            format!("{}{path}", self.url),
            Credentials::new(Self::KEY_ID, Self::SECRET_KEY, None, None, "test").into(),
        );
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        let params =
            SigningParams::builder().identity(&identity).region(Self::REGION).name(service).time(SystemTime::now());
        let params = params.settings(settings).build().unwrap().into();
        let signable = SignableRequest::new(method, &url, headers.iter().copied(), SignableBody::Bytes(&body)).unwrap();
        let (signed, _) = sign(signable, &params).unwrap().into_parts();
        let request = self.client.request(method.parse().unwrap(), &url);
        let request = signed
            .headers()
            .chain(headers.iter().copied())
            .fold(request, |request, (name, value)| request.header(name, value));
        let reply = request.header("content-length", body.len()).body(body).send().await.unwrap();
        (reply.status().as_u16(), reply.text().await.unwrap())
    }
}
