//! Finds the usual slips when the rule loads. The host has the last word on a statement.

use std::collections::BTreeMap;

use epilogue_sdk::ConfigError;

use crate::config::{Config, Step};

pub fn check(config: &Config) -> Result<(), ConfigError> {
    if config.steps.is_empty() {
        return Err(ConfigError::at("/steps", "is empty, so nothing would be cleaned up"));
    }
    // By connection, the step that began a transaction.
    let mut open = BTreeMap::new();
    for (index, step) in config.steps.iter().enumerate() {
        let at = format!("/steps/{index}");
        if step.execute.is_some() == step.wait_until_empty.is_some() {
            return Err(ConfigError::at(at, "needs exactly one of execute and waitUntilEmpty"));
        }
        check_statement(step).map_err(|why| ConfigError::at(format!("{at}/{}", step.field()), why))?;
        match words(step.text()).iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["begin", "not", "atomic", ..] => {}
            ["set", .., "autocommit", _] => return Err(ConfigError::at(at, "sets autocommit; use BEGIN and COMMIT")),
            ["commit" | "end", .., "and", "chain"] | ["begin", ..] | ["start", "transaction", ..] => {
                open.insert(config.connection_of(step), at);
            }
            ["commit" | "end", ..] => _ = open.remove(config.connection_of(step)),
            ["delete" | "update", ..]
                if step.wait_until_empty.is_some() && open.contains_key(config.connection_of(step)) =>
            {
                return Err(ConfigError::at(at, "waits inside a transaction, which would roll back each batch"));
            }
            _ => {}
        }
    }
    match open.into_values().next() {
        Some(at) => Err(ConfigError::at(
            at,
            "begins a transaction that no later step commits, so its work would be rolled back",
        )),
        None => Ok(()),
    }
}

/// What is allowed, and likely to be a mistake.
pub fn notices(config: &Config) -> impl Iterator<Item = String> {
    let counts = |step: &Step| {
        step.wait_until_empty
            .as_deref()
            .is_some_and(|text| words(text).starts_with(&["select".to_owned(), "count".to_owned()]))
    };
    let counting = config.steps.iter().enumerate().filter(move |(_, step)| counts(step));
    counting.map(|(index, _)| format!("/steps/{index}/waitUntilEmpty: a count is one row even when it is 0, so this may wait for ever; write SELECT 1 FROM …"))
}

fn check_statement(step: &Step) -> Result<(), String> {
    let text = step.text();
    if text.trim().is_empty() {
        return Err("is empty".to_owned());
    }
    if let Some(key) = step.identifiers.keys().find(|key| !text.contains(&format!("{{{key}}}"))) {
        return Err(format!("has no {{{key}}} for the identifier {key}"));
    }
    for (start, _) in text.match_indices('{') {
        let Some((key, _)) = text[start + 1..].split_once('}') else { break };
        let is_quoted = ['\'', '"', '`'].iter().any(|quote| text[..start].matches(*quote).count() % 2 == 1);
        let is_plain =
            key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        match step.identifiers.contains_key(key) {
            true if text[..start].ends_with(['\'', '"', '`']) => {
                return Err(format!(
                    "has {{{key}}} in quotes; a name is quoted for you, and a value belongs in `parameters`"
                ));
            }
            false if is_plain && !is_quoted && !text.contains("$$") => {
                return Err(format!("has {{{key}}}, which is not under `identifiers`"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn words(statement: &str) -> Vec<String> {
    let parts = statement.split("/*").enumerate();
    let outside = parts.map(|(index, part)| part.split_once("*/").filter(|_| index > 0).map_or(part, |(_, code)| code));
    let code = outside.flat_map(str::lines).filter_map(|line| line.split("--").next());
    code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use epilogue_sdk::{Value, json};
    use serde::Deserialize;

    use super::*;

    fn config(steps: Value) -> Config {
        Config::deserialize(json!({"connection": "main", "steps": steps})).unwrap()
    }

    #[test]
    fn slips_are_refused() {
        let named = |text| json!([{"execute": text, "identifiers": {"db": "a"}}]);
        for (steps, expected) in [
            (json!([]), "is empty"),
            (json!([{}]), "exactly one"),
            (json!([{"execute": "a", "waitUntilEmpty": "b"}]), "exactly one"),
            (json!([{"execute": " "}]), "/steps/0/execute: is empty"),
            (json!([{"execute": "DROP DATABASE {db}"}]), "not under `identifiers`"),
            (named("DROP DATABASE db"), "has no {db}"),
            (named("DROP DATABASE \"{db}\""), "in quotes"),
            (named("DELETE FROM t WHERE a = '{db}'"), "in quotes"),
            (json!([{"execute": "BEGIN"}, {"execute": "DELETE FROM t"}]), "/steps/0: begins a transaction"),
            (
                json!([{"execute": "start transaction;"}, {"execute": "COMMIT", "connection": "other"}]),
                "begins a transaction",
            ),
            (json!([{"execute": "/* a */ BEGIN"}, {"execute": "COMMIT AND CHAIN"}]), "/steps/1: begins a transaction"),
            (json!([{"execute": "SET autocommit=0"}, {"execute": "COMMIT"}]), "sets autocommit"),
            (
                json!([{"execute": "BEGIN"}, {"waitUntilEmpty": "DELETE FROM t LIMIT 9"}, {"execute": "COMMIT"}]),
                "each batch",
            ),
            (json!([{"execute": "BEGIN"}, {"execute": "COMMIT"}]), ""),
            (named("DELETE FROM {db} WHERE tags = '{a}' AND b = 'x {b}'"), ""),
        ] {
            let fault = check(&config(steps.clone())).err().map(|error| error.to_string()).unwrap_or_default();
            assert!(fault.contains(expected) && fault.is_empty() == expected.is_empty(), "{steps}: {fault}");
        }
    }

    #[test]
    fn waiting_for_a_count_gets_a_notice() {
        let steps = json!([{"waitUntilEmpty": "SELECT 1 FROM t"}, {"waitUntilEmpty": "select COUNT(*) from t"}]);
        let notices: Vec<_> = notices(&config(steps)).collect();
        assert!(notices.len() == 1 && notices[0].starts_with("/steps/1/"), "{notices:?}");
    }
}
