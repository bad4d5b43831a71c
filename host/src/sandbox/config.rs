//! The config of one attempt, and what the plugin can have the host work out from it.

use std::sync::Arc;

use serde_json::Value;

use super::description::Description;
use crate::document::{Origin, Problem, Templates, conform};
use crate::pace::Pace;
use crate::rule::{ConfigTemplate, Scope};

#[derive(Clone, Default)]
pub struct Config {
    /// With the templates expanded that name only `object`.
    pub value: Value,
    pub template: Arc<ConfigTemplate>,
    pub description: Arc<Description>,
    pub pace: Pace,
}

impl Config {
    /// The part at `pointer`, with all its templates expanded, as JSON.
    pub fn expand(&self, pointer: &str, scope: &Scope<'_>) -> Result<String, Problem> {
        let part = |config: &Value| {
            config.pointer(pointer).map(Value::to_string).ok_or_else(|| Problem::new(pointer, "is not in the config"))
        };
        if !self.template.has_late_templates(pointer) {
            return part(&self.value);
        }
        let mut config = self.template.expand_late(&self.value, pointer, scope)?;
        let conformed =
            conform(&mut config, &self.description.config_schema, Templates::Expanded, &Origin::default(), "");
        conformed.problems.into_iter().next().map_or_else(|| part(&config), Err)
    }
}
