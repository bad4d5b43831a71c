//! The audit log: a lasting line for each object that leaves a rule's care.

mod file;
mod line;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

pub use file::STDOUT;
pub use line::{Decision, Line};

/// For a volume that hangs, or a pipe that nobody reads.
const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_WAITING: usize = 1024;

struct Entry {
    text: String,
    written: oneshot::Sender<Result<(), String>>,
}

#[derive(Clone)]
pub struct AuditLog {
    path: Arc<Path>,
    entries: mpsc::Sender<Entry>,
}

impl AuditLog {
    /// `-` is stdout.
    pub fn start(path: PathBuf) -> std::io::Result<Self> {
        let (entries, waiting) = mpsc::channel(MOST_WAITING);
        let log = Self { path: path.as_path().into(), entries };
        std::thread::Builder::new().name("audit log".to_owned()).spawn(move || write_in_batches(&path, waiting))?;
        Ok(log)
    }

    /// Returns once the lines are on disk. With none, it only tries to open the file.
    pub async fn write(&self, lines: &[Line]) -> Result<(), String> {
        let write = async {
            let text = lines.iter().map(Line::to_text).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
            let (written, result) = oneshot::channel();
            _ = self.entries.send(Entry { text, written }).await;
            result.await.unwrap_or_else(|_| Err("its writer has stopped".to_owned()))
        };
        let result = tokio::time::timeout(TIMEOUT, write).await;
        let result = result.unwrap_or_else(|_| Err(format!("it took nothing for {TIMEOUT:?}")));
        result.map_err(|why| format!("cannot write the audit log {}: {why}", self.path.display()))
    }
}

/// Lines that arrive together share one sync to disk.
fn write_in_batches(path: &Path, mut waiting: mpsc::Receiver<Entry>) {
    let mut batch = Vec::new();
    while waiting.blocking_recv_many(&mut batch, MOST_WAITING) > 0 {
        // Whoever has stopped waiting will not act on the decision.
        batch.retain(|entry| !entry.written.is_closed());
        let text: String = batch.iter().map(|entry| entry.text.as_str()).collect();
        let result = file::append(path, &text).map_err(|error| error.to_string());
        batch.drain(..).for_each(|entry| _ = entry.written.send(result.clone()));
    }
}
