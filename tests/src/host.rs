//! The `epilogue` binary, running.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Build, until};

pub struct Host {
    child: Child,
    log: Arc<Mutex<Vec<String>>>,
}

impl Host {
    /// The binary, cut off from the developer's own cluster and proxies.
    pub fn command() -> Command {
        let mut command = Command::new(Build::host());
        command.env_clear().env("EPILOGUE_BUNDLED_DIR", Build::bundled_dir());
        command.env("EPILOGUE_CACHE_DIR", Build::bundled_dir().with_file_name("test-cache"));
        command
    }

    pub fn run_command(kubeconfig: &Path, plugin_dir: &Path) -> Command {
        let mut command = Self::command();
        command
            .env("KUBECONFIG", kubeconfig)
            .args(["run", "--admin-addr", "127.0.0.1:0", "--plugin-dir"])
            .arg(plugin_dir);
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, log) = (BufReader::new(child.stderr.take().unwrap()).lines(), Arc::new(Mutex::new(Vec::new())));
        let written = log.clone();
        std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| written.lock().unwrap().push(line)));
        Self { child, log }
    }

    pub async fn ready(&self) {
        until("the host is ready", async || (self.probe("/readyz").await == 200).then_some(())).await;
    }

    /// The status of a GET on the admin address.
    pub async fn probe(&self, path: &str) -> u16 {
        self.get(path).await.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// The value of a series, such as `epilogue_leader`, with its labels as they are exported.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics").await.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn exports(&self, series: &str, fits: impl Fn(f64) -> bool) {
        until(&format!("{series} fits"), async || self.metric(series).await.filter(|value| fits(*value))).await;
    }

    /// The whole reply to a GET on the admin address.
    pub async fn get(&self, path: &str) -> String {
        let line = self.logs("serving /healthz").await;
        let port: String = line.split_once("127.0.0.1:").unwrap().1.chars().take_while(char::is_ascii_digit).collect();
        let mut stream = tokio::net::TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    }

    /// The log lines so far that contain `text`.
    pub fn lines(&self, text: &str) -> Vec<String> {
        self.log.lock().unwrap().iter().filter(|line| line.contains(text)).cloned().collect()
    }

    /// Waits for a log line that contains `text`.
    pub async fn logs(&self, text: &str) -> String {
        self.logs_times(1, text).await
    }

    pub async fn logs_times(&self, count: usize, text: &str) -> String {
        until(&format!("the host has logged {text:?} {count} times"), async || {
            self.lines(text).into_iter().nth(count - 1)
        })
        .await
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once every thread has stopped, which a signal only asks for.
    pub async fn stop(&self) {
        self.signal(Signal::STOP);
        let has_stopped = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status")).ok().is_none_or(|status| status.contains("(stopped)"))
        };
        let threads = || std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        until("the host has stopped", async || threads().all(has_stopped).then_some(())).await;
    }

    /// The most memory that it has had resident, in KiB.
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the host has exited", async || self.child.try_wait().unwrap()).await
    }
}

/// A drop is a SIGKILL.
impl Drop for Host {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.lines("");
            eprintln!("--- the end of the host's log\n{}", log[log.len().saturating_sub(40)..].join("\n"));
        }
    }
}
