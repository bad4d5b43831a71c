//! A real registry on loopback, which wants a password.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use epilogue_tests::{find, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::admin::{run, text, tool, with};

pub const PASSWORD: &str = "hunter22";
const HTPASSWD: &str = "ada:$2b$04$AgR9I6/5JMgp/Jkty7GDwet6z6gC.4mv6EgSKaVdnBe7GexkkrS0q";

pub struct Registry {
    pub port: u16,
    /// PEM, if it serves TLS.
    pub certificate: Option<String>,
    folder: TempDir,
    server: Option<Child>,
}

impl Registry {
    /// With a name, it serves TLS under that name.
    pub async fn new(name: Option<&str>) -> Self {
        let folder = TempDir::new().unwrap();
        let [port] = epilogue_tests::free_ports();
        let file = |name: &str, content: &str| {
            fs::write(folder.path().join(name), content).unwrap();
            folder.path().join(name)
        };
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
            "auth": {"htpasswd": {"realm": "test", "path": file("htpasswd", HTPASSWD)}},
            "http": {"addr": format!("127.0.0.1:{port}")},
        });
        let certificate = name.map(|name| {
            let issued = rcgen::generate_simple_self_signed([name.to_owned(), "127.0.0.1".to_owned()]).unwrap();
            let key = file("tls.key", &issued.signing_key.serialize_pem());
            config["http"]["tls"] = json!({"certificate": file("tls.crt", &issued.cert.pem()), "key": key});
            issued.cert.pem()
        });
        file("config.yml", &config.to_string());
        let mut registry = Self { port, certificate, folder, server: None };
        registry.start().await;
        registry
    }

    pub async fn start(&mut self) {
        let program = if find("docker-registry").is_ok() { "docker-registry" } else { "registry" };
        let mut command = with(tool(program, self.folder.path()), "serve config.yml");
        self.server =
            Some(command.current_dir(self.folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until("the registry listens", async || tokio::net::TcpStream::connect(("127.0.0.1", self.port)).await.ok())
            .await;
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            _ = (server.kill(), server.wait());
        }
    }

    /// Pushes with oras, under the tag 1, and returns the digest.
    pub async fn push(&self, repository: &str, layer: &[u8], media_type: &str) -> String {
        fs::write(self.folder.path().join("plugin.wasm"), layer).unwrap();
        fs::write(self.folder.path().join("config.json"), r#"{"architecture": "wasm", "os": "wasip2"}"#).unwrap();
        let transport = if self.certificate.is_some() { "--ca-file tls.crt" } else { "--plain-http" };
        let mut oras = with(
            tool("oras", self.folder.path()),
            &format!(
                "push {transport} --username ada --password-stdin --format json 127.0.0.1:{}/{repository}:1 \
             --config config.json:application/vnd.wasm.config.v0+json plugin.wasm:{media_type}",
                self.port
            ),
        );
        oras.current_dir(self.folder.path());
        text(&run(oras, PASSWORD).await.parse::<Value>().unwrap()["digest"]).to_owned()
    }

    pub fn docker_config(&self, host: &str, password: &str) -> String {
        json!({"auths": {format!("{host}:{}", self.port): {"auth": BASE64_STANDARD.encode(format!("ada:{password}"))}}})
            .to_string()
    }

    /// Where a manifest or a layer is stored.
    pub fn blob(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.folder.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}
