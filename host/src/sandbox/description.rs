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
    pub(super) fn parse(json: &str) -> Result<Self> {
        ensure!(json.len() <= MAX_BYTES, "`describe` returned more than the limit of {} KiB", MAX_BYTES >> 10);
        serde_json::from_str(json).context("`describe` did not return the JSON that the contract asks for")
    }
}
