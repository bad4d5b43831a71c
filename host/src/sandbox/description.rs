//! What a plugin says about itself.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub config_schema: Value,
    #[serde(default)]
    pub needs: Needs,
    /// Null if the plugin has no inventory.
    #[serde(skip_deserializing, skip_serializing_if = "Value::is_null")]
    pub inventory_schema: Value,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Needs {
    pub http: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sql: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tcp: bool,
    pub kubernetes: Vec<ResourceNeed>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceNeed {
    pub api_group: String,
    pub resource: String,
    pub verbs: Vec<String>,
}

impl Description {
    pub(super) fn parse(json: &str, inventory_schema: Option<&str>) -> Result<Self> {
        let schema = inventory_schema.unwrap_or("null");
        ensure!(schema.len() <= MAX_BYTES, "its inventory's schema is over the limit of {} KiB", MAX_BYTES >> 10);
        let inventory_schema = schema.parse().context("its inventory's schema is not JSON")?;
        ensure!(json.len() <= MAX_BYTES, "`describe` returned more than the limit of {} KiB", MAX_BYTES >> 10);
        let described =
            serde_json::from_str(json).context("`describe` did not return the JSON that the contract asks for")?;
        Ok(Self { inventory_schema, ..described })
    }
}
