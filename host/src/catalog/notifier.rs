//! File notifications for the plugin directory.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use notify::event::{AccessKind, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::listing::is_listed;

/// How long a file that is still open may go unwritten before it is loaded anyway.
const WRITER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Notifier {
    /// With the inode and birth time of the directory that it watches.
    watcher: Option<(RecommendedWatcher, (u64, Option<SystemTime>))>,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    change: Notify,
    /// Files that were written to and not closed since, with the time of the last write.
    open: Mutex<HashMap<PathBuf, Instant>>,
}

impl Notifier {
    /// Starts watching, or starts over if the directory has been replaced.
    pub fn follow(&mut self, directory: &Path) -> notify::Result<()> {
        let metadata = std::fs::metadata(directory)?;
        let identity = (metadata.ino(), metadata.created().ok());
        if self.watcher.as_ref().is_none_or(|(_, watched)| *watched != identity) {
            // The default includes opens, and so our own reads.
            let config = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
            let seen = self.seen.clone();
            let mut watcher = RecommendedWatcher::new(move |event| seen.note(event), config)?;
            watcher.watch(directory, RecursiveMode::NonRecursive)?;
            self.watcher = Some((watcher, identity));
        }
        Ok(())
    }

    pub async fn changed(&self) {
        self.seen.change.notified().await;
    }

    /// The first half of a rule can be a valid rule that cleans up less, so its writer is waited for.
    pub fn unfinished_files(&self) -> Vec<String> {
        let mut open = self.seen.open.lock();
        open.retain(|_, written| written.elapsed() < WRITER_PATIENCE);
        open.keys().filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect()
    }
}

impl Seen {
    fn note(&self, event: notify::Result<Event>) {
        // Only inotify tells when a file is closed.
        if let (Ok(event), true) = (event, cfg!(target_os = "linux")) {
            let mut open = self.open.lock();
            for path in event.paths.into_iter().filter(|path| is_listed(path)) {
                match event.kind {
                    EventKind::Modify(ModifyKind::Data(_)) => _ = open.insert(path, Instant::now()),
                    EventKind::Access(AccessKind::Close(_))
                    | EventKind::Modify(ModifyKind::Name(_))
                    | EventKind::Remove(_) => _ = open.remove(&path),
                    _ => {}
                }
            }
        }
        self.change.notify_one();
    }
}
