//! The controller's side of the audit log. Without one, nothing here costs anything.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::warn;

use super::health::HealthReporter;
use crate::audit::{AuditLog, Decision, Line};
use crate::catalog::LoadedRule;
use crate::ledger::Trouble;
use crate::object::Object;

const RETRY: Duration = Duration::from_secs(1);
const MOST_UNWRITTEN: usize = 20_000;

#[derive(Clone)]
pub struct Auditor(Option<Arc<Backlog>>);

/// The lines about what has happened already, for which no object can be held.
struct Backlog {
    log: AuditLog,
    unwritten: Mutex<Vec<Line>>,
    /// Held while some of them are being written.
    writing: tokio::sync::Mutex<()>,
    lost: AtomicUsize,
    has_news: Notify,
}

impl Auditor {
    pub fn new(log: Option<AuditLog>) -> Self {
        let backlog = |log| {
            let (unwritten, writing, lost, has_news) = Default::default();
            Arc::new(Backlog { log, unwritten, writing, lost, has_news })
        };
        Self(log.map(backlog))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// `None` if there is no log.
    pub fn line(&self, decision: Decision, object: &Object, loaded: &LoadedRule, reason: &str) -> Option<Line> {
        let line = self.is_on().then(|| Line::new(decision, object, &loaded.rule, loaded.plugin_digest(), reason))?;
        Some(match decision {
            Decision::Cleaned | Decision::LetGo => line.by(crate::cluster::host_name()),
            Decision::Bypassed | Decision::Missed | Decision::IdChanged => line,
        })
    }

    /// For a decision that waits for its line.
    pub async fn write(&self, lines: &[Line]) -> Result<(), String> {
        let Some(backlog) = self.0.as_ref().filter(|_| !lines.is_empty()) else { return Ok(()) };
        backlog.log.write(lines).await
    }

    pub fn write_later(&self, line: Option<Line>) {
        let Some((backlog, line)) = self.0.as_ref().zip(line) else { return };
        let mut unwritten = backlog.unwritten.lock();
        if unwritten.len() < MOST_UNWRITTEN {
            unwritten.push(line);
        } else {
            backlog.lost.fetch_add(1, Relaxed);
        }
        backlog.has_news.notify_one();
    }

    /// Writes the backlog for ever. Its first try shows at once if the file cannot be opened.
    pub async fn run(self, health: HealthReporter) {
        let Some(backlog) = self.0 else { return std::future::pending().await };
        let mut is_failing = false;
        loop {
            let error = backlog.write().await.err();
            if let Some(error) = error.as_ref().filter(|_| !is_failing) {
                warn!("{error}");
            }
            is_failing = error.is_some();
            let lost = Some(backlog.lost.load(Relaxed)).filter(|lost| *lost > 0);
            let lost = lost.map(|lost| format!("the audit log lacks {lost} lines, which could not wait any longer"));
            let trouble = error.or(lost).map(|message| Trouble { rules: Vec::new(), message });
            health.set_trouble("audit log".to_owned(), trouble);
            if is_failing { tokio::time::sleep(RETRY).await } else { backlog.has_news.notified().await }
        }
    }

    pub async fn flush(&self) {
        if let Some(backlog) = &self.0 {
            _ = backlog.write().await;
        }
    }
}

impl Backlog {
    async fn write(&self) -> Result<(), String> {
        let _writing = self.writing.lock().await;
        let lines = std::mem::take(&mut *self.unwritten.lock());
        self.log.write(&lines).await.inspect_err(|_| _ = self.unwritten.lock().splice(..0, lines.iter().cloned()))
    }
}
