//! Child processes and folders that end with this process, however it ends.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// A shell that runs a script once its stdin closes, which a drop, a crash and a kill all cause.
/// Statics are never dropped, so a destructor would not do for the shared control plane.
pub struct OnExit(Child);

impl OnExit {
    fn new(script: &str, arguments: &[&OsStr], stderr: Stdio) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh"]).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        // In a group of its own, so that Ctrl-C leaves it time to clean up.
        Self(shell.process_group(0).spawn().unwrap())
    }
}

impl Drop for OnExit {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        _ = self.0.wait();
    }
}

/// A server that is killed by its process id.
pub struct Server {
    pub pid: u32,
    _supervisor: OnExit,
}

impl Server {
    pub fn start(program: &Path, arguments: &[String], log: &Path) -> Self {
        const SCRIPT: &str = r#""$@" >&2 & echo $!; read -r _; kill -KILL $! 2>/dev/null; wait"#;
        let arguments: Vec<_> = [program.as_os_str()].into_iter().chain(arguments.iter().map(OsStr::new)).collect();
        let mut supervisor = OnExit::new(SCRIPT, &arguments, std::fs::File::create(log).unwrap().into());
        let mut pid = String::new();
        BufReader::new(supervisor.0.stdout.take().unwrap()).read_line(&mut pid).unwrap();
        Self { pid: pid.trim().parse().unwrap(), _supervisor: supervisor }
    }

    pub fn signal(&self, signal: Signal) -> rustix::io::Result<()> {
        kill_process(Pid::from_raw(self.pid as i32).unwrap(), signal)
    }

    pub fn is_running(&self) -> bool {
        Pid::from_raw(self.pid as i32).is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }
}

/// A temporary folder, in memory where there is a place for that.
pub struct Scratch {
    pub path: PathBuf,
    _remover: OnExit,
}

impl Scratch {
    pub fn new() -> Self {
        // etcd syncs every write and sets aside 128 MiB, which is more than a container's /dev/shm.
        let has_room =
            |path: &&Path| rustix::fs::statvfs(*path).is_ok_and(|disk| disk.f_bavail * disk.f_frsize > 1 << 30);
        let parent = Some(Path::new("/dev/shm")).filter(has_room).map_or_else(std::env::temp_dir, Path::to_owned);
        let path = tempfile::Builder::new().prefix("epilogue-").tempdir_in(parent).unwrap().keep();
        // The second try is for a server that wrote a file as it was killed.
        let remover =
            OnExit::new(r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &[path.as_os_str()], Stdio::null());
        Self { path, _remover: remover }
    }
}
