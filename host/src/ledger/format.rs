//! The ledger as the keys of a ConfigMap.
//!
//! Version 1 repeats the host's `--namespace`s in every claim and every admission term. Version 2 holds each such
//! list once. It is written only where version 1 would not fit, so that earlier releases can read all other ledgers.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Ledger;
use crate::rule::{Instance, orphan_rules, within_pattern};

pub const KEY: &str = "ledger.json";
/// What a ConfigMap holds, less some room for the commands' requests.
pub const MOST_BYTES: usize = (1 << 20) - (16 << 10);
/// Stands for the key `within` in an admission term. As a pattern it matches no namespace, so a policy that
/// does not know it adds nothing.
const WITHIN: &str = "^@$";

pub type Data = BTreeMap<String, String>;

pub fn size(data: &Data) -> usize {
    data.iter().map(|(key, value)| key.len() + value.len()).sum()
}

impl Ledger {
    pub fn parse(json: &str) -> Result<Self, String> {
        let damaged = |error: serde_json::Error| format!("is damaged: {error}");
        let mut fields: Map<String, Value> = serde_json::from_str(json).map_err(damaged)?;
        let version = fields.remove("version").as_ref().and_then(Value::as_u64);
        match (version, fields.get("scopes")) {
            (Some(1), _) => {}
            (Some(2), Some(Value::Array(_))) => expand_scopes(&mut fields)?,
            (Some(other), _) => {
                return Err(format!(
                    "has format version {other}, in a form that this release cannot read; upgrade Epilogue"
                ));
            }
            (None, _) => return Err("is damaged: it has no format version".to_owned()),
        }
        let mut ledger: Self = serde_json::from_value(fields.into()).map_err(damaged)?;
        if version == Some(2) {
            let within = ledger.within_pattern();
            ledger.rules.values_mut().for_each(|record| record.admits = record.admits.replace(WITHIN, &within));
        }
        orphan_rules(ledger.claims.iter().cloned(), &Instance::default())
            .map_err(|problem| format!("has a damaged claim: {problem}"))?;
        Ok(ledger)
    }

    pub fn to_data(&self) -> serde_json::Result<Data> {
        let plain = self.data(serde_json::to_value(self)?, 1);
        if size(&plain) <= super::RULES_BYTES || self.claims.iter().all(|claim| claim.bounds.within.is_empty()) {
            return Ok(plain);
        }
        let (mut compact, within) = (self.clone(), self.within_pattern());
        compact.rules.values_mut().for_each(|record| record.admits = record.admits.replace(&within, WITHIN));
        let mut json = serde_json::to_value(&compact)?;
        share_scopes(&mut json);
        let mut data = compact.data(json, 2);
        data.insert("within".to_owned(), within);
        Ok(data)
    }

    fn data(&self, mut json: Value, version: u64) -> Data {
        json["version"] = version.into();
        // The admission policy cannot parse JSON, so it reads these keys.
        let adding = self.rules.iter().filter(|(_, record)| record.adding);
        let adding = adding.map(|(rule, record)| (format!("adding.{rule}"), record.admits.clone()));
        adding.chain([(KEY.to_owned(), json.to_string())]).collect()
    }

    fn within_pattern(&self) -> String {
        within_pattern(self.host.as_ref().map_or(&[], |host| &host.namespaces))
    }
}

/// Moves each claim's `within` to the list `scopes`, and leaves its index as `scope`.
fn share_scopes(json: &mut Value) {
    let mut scopes = Vec::new();
    for claim in json["claims"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        let Some(within) = claim.remove("within") else { continue };
        let index = scopes.iter().position(|known| *known == within).unwrap_or_else(|| {
            scopes.push(within);
            scopes.len() - 1
        });
        claim.insert("scope".to_owned(), json!(index));
    }
    json["scopes"] = scopes.into();
}

fn expand_scopes(fields: &mut Map<String, Value>) -> Result<(), String> {
    let scopes = fields.remove("scopes").unwrap_or_default();
    let claims = fields.get_mut("claims").and_then(Value::as_array_mut).into_iter().flatten();
    for claim in claims.filter_map(Value::as_object_mut) {
        let Some(index) = claim.remove("scope") else { continue };
        let within = index.as_u64().and_then(|index| scopes.get(usize::try_from(index).ok()?));
        claim.insert("within".to_owned(), within.ok_or("is damaged: a claim names a scope that is not there")?.clone());
    }
    Ok(())
}
