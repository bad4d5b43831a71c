//! Starts a server in a folder of its own, with no environment but what it is given.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::process::{Scratch, Server};
use crate::{free_ports, until};

const NOBODY: u32 = 65534;

pub struct Launch {
    /// Before the folder, so that it ends first.
    server: Option<Server>,
    folder: Scratch,
    pub port: u16,
    variables: Vec<String>,
    is_unprivileged: bool,
}

/// A path below the installed servers.
pub fn installed(path: &str) -> String {
    let root =
        std::env::var("EPILOGUE_BACKENDS").expect("the servers are not installed; `make test-backends` does that");
    format!("{root}/{path}")
}

impl Launch {
    pub fn new() -> Self {
        let (folder, [port]) = (Scratch::new(), free_ports());
        let (programs, own) = (installed("conda/bin"), folder.path.display());
        // MariaDB and MySQL remove every server's temporary tables from TMPDIR when they start.
        let variables = vec![format!("PATH={programs}:/usr/bin:/bin"), format!("HOME={own}"), format!("TMPDIR={own}")];
        Self { server: None, folder, port, variables, is_unprivileged: false }
    }

    /// For a server that refuses to run as root.
    pub fn unprivileged() -> Self {
        let launch = Self { is_unprivileged: rustix::process::geteuid().is_root(), ..Self::new() };
        launch.hand_over(&launch.folder.path);
        launch
    }

    /// For a server from Debian, whose libraries are unpacked beside it.
    pub fn debian() -> Self {
        Self::new().with("LD_LIBRARY_PATH", &debian_libraries())
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push(format!("{name}={value}"));
        self
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path.join(name).display().to_string()
    }

    /// Returns its path. Only the server's user may read it, as servers demand of a key.
    pub fn write(&self, name: &str, content: &str) -> String {
        let path = PathBuf::from(self.path(name));
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        self.hand_over(&path);
        self.path(name)
    }

    /// Runs a tool of the server's to its end. Gives stdout, or else stderr.
    pub async fn run(&self, command: &[&str]) -> Result<String, String> {
        let output = tokio::process::Command::new("env")
            .args(self.arguments(command))
            .kill_on_drop(true)
            .output()
            .await
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Returns once the port is open.
    pub async fn start(&mut self, command: &[&str]) {
        let server = Server::start(Path::new("env"), &self.arguments(command), self.path("log").as_ref());
        let started = Instant::now();
        while tokio::net::TcpStream::connect(self.address()).await.is_err() {
            assert!(
                server.is_running() && started.elapsed().as_secs() < 90,
                "{} did not start:\n{}",
                command[0],
                self.log()
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.server = Some(server);
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn http(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        client().request(method.parse().unwrap(), format!("http://{}{path}", self.address()))
    }

    pub async fn answers(&self, path: &str) {
        let is_ready = async || self.http("GET", path).send().await.ok().filter(|reply| reply.status().is_success());
        until(&format!("{path} answers"), is_ready).await;
    }

    fn arguments(&self, command: &[&str]) -> Vec<String> {
        let user = format!("setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups");
        let user = user.split(' ').filter(|_| self.is_unprivileged);
        let folder = format!("--chdir={}", self.path(""));
        let words = ["-i", &folder].into_iter().chain(self.variables.iter().map(String::as_str));
        words.chain(user).chain(command.iter().copied()).map(str::to_owned).collect()
    }

    fn hand_over(&self, path: &Path) {
        if self.is_unprivileged {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

pub fn debian_libraries() -> String {
    installed(&format!("debian/usr/lib/{}-linux-gnu", std::env::consts::ARCH))
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Sends a request, with a JSON body unless that is null. `None` on a 404.
pub async fn json(request: reqwest::RequestBuilder, body: Value) -> Option<Value> {
    let request = if body.is_null() {
        request
    } else {
        request.header("content-type", "application/json").body(body.to_string())
    };
    let reply = request.send().await.unwrap();
    let (status, url) = (reply.status(), reply.url().clone());
    let text = reply.text().await.unwrap();
    assert!(status.is_success() || status == 404, "{url} answered {status}: {text}");
    status.is_success().then(|| text.parse().unwrap_or_default())
}
