//! `epilogue schema`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use crate::catalog::Listing;
use crate::cli::files::read_directory;
use crate::cli::output::exit_code;
use crate::cli::plugin_sources::PluginSources;
use crate::{rule, text};

#[derive(Args)]
pub struct Options {
    /// A directory whose plugins' configs are covered too, beside those of the bundled ones
    dir: Option<PathBuf>,

    #[command(flatten)]
    plugins: PluginSources,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let listing = match &options.dir {
        Some(dir) => read_directory(dir)?,
        None => Listing::default(),
    };
    let (plugins, faults) = options.plugins.loader()?.plugins(&listing.plugins).await;
    faults.iter().for_each(|fault| eprintln!("error: {fault}"));
    let configs = plugins.iter().map(|(name, plugin)| {
        (name.as_str(), [&plugin.description.config_schema, &plugin.description.inventory_schema])
    });
    _ = writeln!(std::io::stdout(), "{}", text::inert_json(&format!("{:#}", schema(configs))));
    Ok(exit_code(faults.is_empty()))
}

/// The schema of a rule, in which the name of the plugin picks the schemas of the config and the inventory.
fn schema<'a>(configs: impl Iterator<Item = (&'a str, [&'a Value; 2])>) -> Value {
    let mut schema = rule::schema().clone();
    schema["title"] = json!("Epilogue rule");
    schema["properties"]["apiVersion"]["const"] = json!("epilogue.dev/v1");
    schema["properties"]["kind"]["const"] = json!("Rule");
    schema["$defs"]["Template"] = json!({"description": "A {{ CEL }} template.", "type": "string", "pattern": r"\{\{"});
    let (mut names, mut choices) = (Vec::new(), Vec::new());
    for (index, (name, [config, inventory])) in configs.enumerate() {
        names.push(name);
        for (part, its) in [("Config", config), ("Inventory", inventory)].into_iter().filter(|(_, its)| its.is_object())
        {
            let place = format!("#/$defs/{part}{index}");
            schema["$defs"][format!("{part}{index}")] = embed(its, &place);
            let field = json!({part.to_lowercase(): {"$ref": place}});
            choices.push(json!({
                "if": {"properties": {"plugin": {"const": name}}, "required": ["plugin"]},
                "then": {"properties": if part == "Config" { field } else { json!({"resource": {"properties": field}}) }},
            }));
        }
    }
    let spec = &mut schema["$defs"]["Spec"];
    spec["properties"]["plugin"]["examples"] = json!(names);
    if !choices.is_empty() {
        spec["allOf"] = choices.into();
    }
    schema
}

/// A plugin's schema as it has to be at `place` in ours, with a template allowed for any value.
fn embed(schema: &Value, place: &str) -> Value {
    let Some(fields) = schema.as_object() else { return schema.clone() };
    let value = |schema: &Value| match schema {
        Value::Object(fields) => {
            let description = fields.get("description").map(|text| ("description", text.clone()));
            description
                .into_iter()
                .chain([("anyOf", json!([embed(schema, place), {"$ref": "#/$defs/Template"}]))])
                .collect()
        }
        other => other.clone(),
    };
    let keyword = |(key, field): (&String, &Value)| {
        let embedded = match (key.as_str(), field) {
            ("$schema" | "$id", _) => return None,
            ("$ref", Value::String(reference)) => reference.replacen('#', place, 1).into(),
            ("properties" | "patternProperties", Value::Object(all)) => {
                all.iter().map(|(name, one)| (name, value(one))).collect()
            }
            ("$defs" | "definitions" | "dependentSchemas", Value::Object(all)) => {
                all.iter().map(|(name, one)| (name, embed(one, place))).collect()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                all.iter().map(|one| embed(one, place)).collect()
            }
            ("items" | "additionalProperties", _) => value(field),
            ("contains" | "else" | "if" | "not" | "propertyNames" | "then", _) => embed(field, place),
            _ => field.clone(),
        };
        // A template would fit several branches at once.
        Some((if key == "oneOf" && !fields.contains_key("anyOf") { "anyOf" } else { key }.to_owned(), embedded))
    };
    fields.iter().filter_map(keyword).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_picks_the_schema_of_the_config() {
        let ports = json!({
            "$defs": {"Port": {"type": "integer"}},
            "type": "object",
            "properties": {"port": {"$ref": "#/$defs/Port"}},
            "additionalProperties": false,
        });
        let validator = jsonschema::validator_for(&schema([("ports", [&ports, &ports])].into_iter())).unwrap();
        let is_valid = |plugin, config| {
            let spec = json!({"match": [{"apiVersion": "v1", "kind": "Pod"}], "plugin": plugin, "config": config});
            validator.is_valid(
                &json!({"apiVersion": "epilogue.dev/v1", "kind": "Rule", "metadata": {"name": "a"}, "spec": spec}),
            )
        };
        assert!(is_valid("ports", json!({"port": 80})) && is_valid("ports", json!({"port": "{{ object.spec.port }}"})));
        assert!(!is_valid("ports", json!({"port": "http"})) && !is_valid("ports", json!({"prot": 80})));
        let spec = json!({"match": [], "plugin": "ports", "resource": {"id": "a", "inventory": {"prot": 80}}});
        let faults = validator.iter_errors(&json!({"spec": spec})).map(|fault| fault.to_string()).collect::<String>();
        assert!(faults.contains("prot"), "{faults}");
        assert!(is_valid("another", json!({"prot": 80})));
    }
}
