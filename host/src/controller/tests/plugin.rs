//! A plugin that does as it is told, and keeps a record.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::document::Problem;
use crate::outcome::{Outcome, Saved};
use crate::rule::{Limits, Size};
use crate::sandbox::InventoryPage;
use crate::sandbox::{AttemptContext, CpuShare, Exports, Plugin};

pub const DONE: Outcome = Outcome::Done { note: None };

pub fn retry() -> Outcome {
    Outcome::Retry { not_before: None, reason: "it failed".to_owned() }
}

pub fn wait(seconds: u64) -> Outcome {
    Outcome::Wait { delay: Duration::from_secs(seconds), reason: "not yet".to_owned() }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub rule: String,
    pub object: String,
    pub number: u32,
    pub started: Instant,
    /// `None` while it runs.
    pub was_cancelled: Option<bool>,
}

/// Gives the seconds that an attempt takes, and its outcome.
type Script = Box<dyn FnMut(&Run) -> (u64, Outcome) + Send>;

#[derive(Clone, Default)]
pub struct ScriptedPlugin {
    script: Arc<Mutex<Option<Script>>>,
    runs: Arc<Mutex<Vec<Run>>>,
}

impl ScriptedPlugin {
    /// Until then it is done at once.
    pub fn script(&self, script: impl FnMut(&Run) -> (u64, Outcome) + Send + 'static) {
        *self.script.lock() = Some(Box::new(script));
    }

    pub fn runs(&self) -> Vec<Run> {
        self.runs.lock().clone()
    }

    pub fn load(&self) -> Arc<Plugin> {
        let description = serde_json::from_value(json!({"name": "p", "version": "1", "configSchema": {}})).unwrap();
        Arc::new(Plugin::new(Box::new(self.clone()), description, Size(0), crate::oci::digest_of(b"")).unwrap())
    }
}

struct Running<'a>(&'a ScriptedPlugin, usize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.runs.lock()[self.1].was_cancelled.get_or_insert(true);
    }
}

#[async_trait::async_trait]
impl Exports for ScriptedPlugin {
    async fn inventory_page(
        &self,
        _: AttemptContext,
        _: &str,
        _: Limits,
        _: &CpuShare,
    ) -> Result<InventoryPage, String> {
        Err("it has no inventory".to_owned())
    }

    async fn check(&self, _: &Value, _: Size) -> Result<Vec<Problem>, Problem> {
        Ok(Vec::new())
    }

    async fn cleanup(&self, context: AttemptContext, _: Limits, _: &CpuShare) -> (Outcome, Saved) {
        let AttemptContext { rule, object, number, saved, .. } = context;
        let run = Run { rule, object: object.name().to_owned(), number, started: Instant::now(), was_cancelled: None };
        let running = Running(self, self.runs.lock().len());
        self.runs.lock().push(run.clone());
        let (seconds, outcome) = self.script.lock().as_mut().map_or((0, DONE), |script| script(&run));
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        self.runs.lock()[running.1].was_cancelled = Some(false);
        (outcome, saved)
    }
}
