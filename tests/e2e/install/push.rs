//! `epilogue push`

use std::fs;
use std::process::Command;

use epilogue_tests::{Build, Host, Ran, Scene};
use serde_json::{Value, json};
use tempfile::TempDir;
use wit_component::ComponentEncoder;

use super::admin::{items, run, text, tool, with};
use super::registry::{PASSWORD, Registry};
use crate::check::directory;

/// A registry, and a folder with call.wasm and a login.
struct Author {
    registry: Registry,
    home: TempDir,
}

impl Author {
    async fn new(registry_name: Option<&str>) -> Self {
        let home = directory(&[("call.wasm", &Build::guest("http-call"))]);
        let author = Self { registry: Registry::new(registry_name).await, home };
        author.log_in("127.0.0.1", PASSWORD);
        author
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.home.path().join(file), content).unwrap();
    }

    fn log_in(&self, host: &str, password: &str) {
        self.write("config.json", self.registry.docker_config(host, password));
    }

    fn command(&self, command: Command, words: &str) -> Command {
        let mut command = with(command, &words.replace("PORT", &self.registry.port.to_string()));
        command.current_dir(self.home.path()).env("DOCKER_CONFIG", self.home.path());
        command
    }

    async fn push(&self, words: &str) -> Ran {
        Ran::from(self.command(Host::command(), &format!("push {words}"))).await
    }

    /// Another client's view.
    async fn oras(&self, words: &str) -> String {
        run(self.command(tool("oras", self.home.path()), &format!("{words} --plain-http")), "").await
    }
}

#[tokio::test]
#[ignore = "needs a registry: make test-install"]
async fn the_printed_address_runs_in_a_rule() {
    let (author, scene) = (Author::new(None).await, Scene::new().await);
    let pushed = author.push("call.wasm 127.0.0.1:PORT/team/call:1").await;
    let digest = author.oras("resolve 127.0.0.1:PORT/team/call:1").await;
    assert_eq!(pushed.says(0, &[]).stdout, format!("oci://127.0.0.1:{}/team/call:1@{digest}", author.registry.port));

    scene.write_rule("main", json!({"plugin": pushed.stdout.trim()}));
    let mut command = scene.host_command();
    let _host =
        Host::spawn(command.env("DOCKER_CONFIG", author.home.path()).env("EPILOGUE_CACHE_DIR", author.home.path()));
    scene.doomed("a").await;
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/a"]);

    let again = author.push("call.wasm oci://127.0.0.1:PORT/team/call -o json").await.json();
    let latest = pushed.stdout.trim().replace(":1@", ":latest@");
    assert_eq!(again, json!({"plugin": latest, "digest": digest.trim()}));
}

#[tokio::test]
#[ignore = "needs a registry: make test-install"]
async fn another_client_finds_a_wasm_artifact() {
    let (author, module) = (Author::new(None).await, Build::guest("http-call"));
    let component = ComponentEncoder::default().module(&module).unwrap().encode().unwrap();
    for (wasm, os) in [(module, "wasip1"), (component, "wasip2")] {
        author.write("call.wasm", &wasm);
        author.push("call.wasm 127.0.0.1:PORT/call:1").await.says(0, &[]);
        author.oras("pull 127.0.0.1:PORT/call:1 --output pulled").await;
        assert!(fs::read(author.home.path().join("pulled/call.wasm")).unwrap() == wasm);
        let manifest: Value = author.oras("manifest fetch 127.0.0.1:PORT/call:1").await.parse().unwrap();
        let config: Value = author.oras("manifest fetch-config 127.0.0.1:PORT/call:1").await.parse().unwrap();
        let layer = &manifest["layers"][0];
        assert_eq!(
            json!([
                manifest["config"]["mediaType"],
                layer["mediaType"],
                config["architecture"],
                config["os"],
                config["layerDigests"]
            ]),
            json!(["application/vnd.wasm.config.v0+json", "application/wasm", "wasm", os, [layer["digest"]]])
        );
        let names = |side: &str| items(&config["component"][side]).map(text).collect::<Vec<_>>();
        assert_eq!(names("exports").contains(&"epilogue:plugin/guest@0.1.0"), os == "wasip2");
        assert_eq!(names("imports").contains(&"epilogue:plugin/http@0.1.0"), os == "wasip2");
        assert!([names("imports"), names("exports")].concat().iter().all(|name| name.contains(':')), "{config}");
    }
}

#[tokio::test]
#[ignore = "needs a registry: make test-install"]
async fn a_push_that_fails_says_why_and_leaves_the_tag() {
    let mut author = Author::new(None).await;
    let pushed = author.push("call.wasm 127.0.0.1:PORT/call:1").await;
    author.write("other.wasm", Build::guest("sweep"));
    author.write("empty.wasm", b"\0asm\x01\0\0\0");
    author.push("empty.wasm 127.0.0.1:PORT/call:1").await.says(1, &["empty.wasm: does not export"]);
    for (host, password, why) in
        [("another.example", PASSWORD, "wants credentials"), ("127.0.0.1", "wrong", "refuses the credentials")]
    {
        author.log_in(host, password);
        let refused = author.push("other.wasm 127.0.0.1:PORT/call:1").await;
        assert!(refused.says(1, &[why]).stdout.is_empty() && !refused.stderr.contains(password), "{refused:?}");
    }
    author.log_in("127.0.0.1", PASSWORD);
    assert!(pushed.stdout.ends_with(&author.oras("resolve 127.0.0.1:PORT/call:1").await));
    author.registry.stop();
    author.push("other.wasm 127.0.0.1:PORT/call:1").await.says(1, &["cannot be pushed", "refused"]);
}

#[tokio::test]
#[ignore = "needs a registry: make test-install"]
async fn any_name_but_loopbacks_needs_tls_or_the_flag() {
    // This is 127.0.0.1 to the client, but not a name that is taken for loopback.
    const PUSH: &str = "call.wasm 127.1:PORT/call:1";
    let (plain, secure) = (Author::new(None).await, Author::new(Some("localhost")).await);
    [&plain, &secure].iter().for_each(|author| author.log_in("127.1", PASSWORD));
    plain.push(PUSH).await.says(1, &["cannot be pushed", "https://"]);
    plain.push(&format!("{PUSH} --plain-http-registry 127.1:PORT")).await.says(0, &["@sha256:"]);

    secure.write("roots.pem", secure.registry.certificate.as_ref().unwrap());
    let mut command = secure.command(Host::command(), &format!("push {PUSH}"));
    command.env("SSL_CERT_FILE", "roots.pem");
    Ran::from(command).await.says(0, &["@sha256:"]);
}

#[tokio::test]
async fn bad_arguments_are_refused_before_any_request() {
    let folder = directory(&[("notes.wasm", b"notes")]);
    for (words, code, why) in [
        ("notes.wasm team/call:1", 2, "names no registry; write REGISTRY/REPOSITORY:TAG"),
        ("notes.wasm http://127.0.0.1:1/call", 2, "is a URL"),
        ("notes.wasm 127.0.0.1:1/call@sha256:00", 2, "has a digest"),
        ("notes.wasm 127.0.0.1:1/Call:1", 2, "write REGISTRY/REPOSITORY:TAG"),
        ("absent.wasm 127.0.0.1:1/call", 1, "absent.wasm cannot be read"),
        ("notes.wasm 127.0.0.1:1/call", 1, "notes.wasm: not a WebAssembly file"),
    ] {
        let mut command = with(Host::command(), &format!("push {words}"));
        command.current_dir(folder.path());
        Ran::from(command).await.says(code, &[why]);
    }
}
