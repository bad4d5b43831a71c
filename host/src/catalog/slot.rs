//! One plugin name: its last good version, and the version that is on its way.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use crate::document::Diagnostic;
use crate::sandbox::Plugin;

/// One version of a plugin, from wherever it comes.
pub struct Source {
    /// The file or address, for messages.
    pub origin: String,
    /// Equal for two sources only if they give the same result.
    pub version: String,
    /// Whether a reload should go on without it.
    pub is_slow: bool,
    /// Run as a task, and only if this version is not there yet.
    pub obtain: BoxFuture<'static, Result<Plugin, String>>,
}

#[derive(Default)]
pub struct Slot {
    pub last_good: Option<Arc<Plugin>>,
    origin: String,
    version: String,
    /// Why this version did not load. It stands while the version is tried again.
    failure: Option<String>,
    task: Option<AbortOnDropHandle<Result<Plugin, String>>>,
    pub is_slow: bool,
}

impl Slot {
    /// Starts to obtain a version, and gives up on any other that is on its way.
    pub fn want(&mut self, source: Source, try_again: bool) {
        let is_new = source.version != self.version;
        if is_new {
            (self.version, self.failure, self.task) = (source.version, None, None);
        }
        let is_in_use = self.last_good.as_ref().is_some_and(|plugin| plugin.digest == self.version);
        if !is_in_use && self.task.is_none() && (is_new || try_again) {
            self.task = Some(AbortOnDropHandle::new(tokio::spawn(source.obtain)));
            self.is_slow = source.is_slow;
        }
        self.origin = source.origin;
    }

    pub fn is_busy(&self) -> bool {
        self.task.is_some()
    }

    /// Whether nothing is known yet about the version that is wanted.
    pub fn is_awaited(&self) -> bool {
        self.is_busy() && self.failure.is_none()
    }

    pub fn fault(&self) -> Option<Diagnostic> {
        self.failure.as_ref().map(|why| Diagnostic::new(&self.origin, None, why))
    }

    /// Waits for the version that is on its way, if any. Nothing is lost if this is cancelled.
    pub async fn settle(&mut self) {
        let Some(task) = &mut self.task else { return };
        match task.await.unwrap_or_else(|error| Err(format!("the host failed to load it: {error}"))) {
            Ok(plugin) => (self.last_good, self.failure) = (Some(Arc::new(plugin)), None),
            Err(why) => self.failure = Some(why),
        }
        self.task = None;
    }
}
