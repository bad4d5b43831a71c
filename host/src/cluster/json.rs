//! Parses objects that are nested more deeply than the parser allows, since anyone can store one.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Result, Value};

/// Below the parser's limit of 128, so that a plugin can parse the result, and far beyond any CEL path.
const MOST_LEVELS: usize = 100;
const CUT: &str = "(nested too deeply)";

pub fn parse(json: &RawValue) -> Result<Value> {
    serde_json::from_str(json.get()).or_else(|_| cut(json, MOST_LEVELS))
}

pub fn parse_bytes(json: &[u8]) -> Result<Value> {
    serde_json::from_slice(json).or_else(|_| cut(serde_json::from_slice(json)?, MOST_LEVELS))
}

/// Raw values are skipped without recursion, so this takes one level at a time.
fn cut(json: &RawValue, levels: usize) -> Result<Value> {
    match json.get().trim_start().as_bytes().first() {
        Some(b'{' | b'[') if levels == 0 => Ok(CUT.into()),
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json.get())?;
            fields.into_iter().map(|(name, value)| Ok((name, cut(value, levels - 1)?))).collect()
        }
        Some(b'[') => {
            serde_json::from_str::<Vec<&RawValue>>(json.get())?.into_iter().map(|item| cut(item, levels - 1)).collect()
        }
        _ => serde_json::from_str(json.get()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_too_deep_is_lost() {
        let text = format!(r#"{{"tier": "gold", "deep": {}1{}}}"#, r#"[{"a":"#.repeat(5000), "}]".repeat(5000));
        let value = parse(serde_json::from_str(&text).unwrap()).unwrap();
        assert_eq!(value["tier"], "gold");
        assert_eq!(value.pointer(&format!("/deep{}/0", "/0/a".repeat(49))).unwrap(), CUT);
    }
}
