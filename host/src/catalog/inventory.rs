//! A rule's `resource.inventory`, held against its plugin.

use std::sync::Arc;

use serde_json::Value;

use crate::document::{Problem, Templates, conform};
use crate::object::Object;
use crate::rule::{ConfigTemplate, Rule, Scope};
use crate::sandbox::{Config, Plugin};

const AT: &str = "/spec/resource/inventory";

/// `None` if the rule has no inventory.
pub fn config(rule: &Rule, plugin: &Plugin) -> Result<Option<Config>, Vec<Problem>> {
    let Some(mut value) = rule.resource.as_ref().and_then(|resource| resource.inventory.clone()) else {
        return Ok(None);
    };
    let placed = |problem: Problem| vec![problem.under(AT)];
    let schema = &plugin.description.inventory_schema;
    if schema.is_null() {
        let message = format!(
            "plugin {} exports no inventory; in Python and JavaScript that needs WORLD in its Makefile",
            rule.plugin
        );
        return Err(vec![Problem::new(AT, message)]);
    }
    let conformed = conform(&mut value, schema, Templates::Pending, &rule.origin, AT);
    if !conformed.problems.is_empty() {
        return Err(conformed.problems);
    }
    let template = ConfigTemplate::bind(&value, &conformed.marks).map_err(placed)?;
    for name in ["object", "resource"] {
        if let Some(pointer) = template.first_to_name(name) {
            return Err(placed(Problem::new(
                pointer,
                format!("names `{name}`, but an inventory is for all objects at once"),
            )));
        }
    }
    let permits = rule.grants.for_inventory();
    for (pointer, name) in &template.connections {
        permits.sql(name).map_err(Problem::at(pointer)).map_err(placed)?;
    }
    let value = template.expand(&Scope::new(&Object::new(Value::Null))).map_err(placed)?;
    match plugin.inventory_schema.problems(&value, Templates::Expanded) {
        problems if problems.is_empty() => Ok(Some(Config {
            value,
            template: Arc::new(template),
            description: plugin.description.clone(),
            pace: rule.pace.clone(),
        })),
        problems => Err(problems.into_iter().flat_map(placed).collect()),
    }
}
