//! A plugin that has loaded.

use std::sync::Arc;

use serde_json::Value;

use super::config_schema::ConfigSchema;
use super::{AttemptContext, CpuShare, Description, InventoryPage};
use crate::document::Problem;
use crate::outcome::{Outcome, Saved};
use crate::rule::{Limits, Size};

pub struct Plugin {
    pub exports: Box<dyn Exports>,
    pub description: Arc<Description>,
    pub config_schema: ConfigSchema,
    pub inventory_schema: ConfigSchema,
    /// What an instance takes before its first call.
    pub memory_at_start: Size,
    /// Of the file, as `sha256:` and hex digits.
    pub digest: String,
}

/// A plugin's functions. They are compiled WebAssembly, except in the scheduler's tests.
#[async_trait::async_trait]
pub trait Exports: Send + Sync {
    /// Asks the plugin to vet a config, in the memory that its attempts will have. Returns its notices.
    async fn check(&self, config: &Value, memory: Size) -> Result<Vec<Problem>, Problem>;

    /// Runs one attempt. What it saved comes back however the attempt ends.
    async fn cleanup(&self, context: AttemptContext, limits: Limits, cpu_share: &CpuShare) -> (Outcome, Saved);

    /// `context` has no target, and its config is the rule's `resource.inventory`.
    async fn inventory_page(
        &self,
        context: AttemptContext,
        cursor: &str,
        limits: Limits,
        cpu_share: &CpuShare,
    ) -> Result<InventoryPage, String>;
}

impl Plugin {
    pub fn new(
        exports: Box<dyn Exports>,
        description: Description,
        memory_at_start: Size,
        digest: String,
    ) -> anyhow::Result<Self> {
        let config_schema = ConfigSchema::new(&description.config_schema)?;
        let inventory_schema = ConfigSchema::new(&description.inventory_schema)?;
        Ok(Self {
            exports,
            description: Arc::new(description),
            config_schema,
            inventory_schema,
            memory_at_start,
            digest,
        })
    }
}
