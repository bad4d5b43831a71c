//! A statement with its names quoted and its values apart.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::rule::grant::Driver;
use crate::sandbox::{CallError, SqlRequest};
use crate::text;

const MAX_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    parameters: Vec<Value>,
    identifiers: BTreeMap<String, String>,
    count_only: bool,
}

pub struct Statement {
    pub text: String,
    /// All are text: MySQL would compare a column with a number as numbers, and find most words equal to 0.
    pub parameters: Vec<Option<String>>,
    pub count_only: bool,
}

impl Statement {
    pub(super) fn new(request: &SqlRequest, driver: Driver) -> Result<Self, CallError> {
        let invalid = |why: String| CallError::invalid(text::line(why));
        if request.statement.len() + request.options.len() > MAX_BYTES {
            return Err(invalid(too_long()));
        }
        if request.statement.contains('\0') || request.statement.trim().is_empty() {
            return Err(CallError::invalid("the statement is empty, or has a NUL in it"));
        }
        let Options { parameters, identifiers, count_only } =
            serde_json::from_str(&request.options).map_err(|error| invalid(format!("bad options: {error}")))?;
        let as_text = |value| match value {
            Value::Null => None,
            Value::Bool(flag) if driver == Driver::Mysql => Some(u8::from(flag).to_string()),
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
        let text = with_identifiers(&request.statement, &identifiers, driver).map_err(invalid)?;
        Ok(Self { text, parameters: parameters.into_iter().map(as_text).collect(), count_only })
    }

    pub(super) fn check_parameter_count(&self, wanted: usize) -> Result<(), CallError> {
        if self.parameters.len() == wanted {
            return Ok(());
        }
        let (wanted, given) = (text::count(wanted, "parameter"), self.parameters.len());
        Err(CallError::invalid(format!("the statement takes {wanted}, and was given {given}")))
    }
}

fn too_long() -> String {
    format!("a statement with its values may have at most {} MiB", MAX_BYTES >> 20)
}

/// Quoting protects a name only where the server reads it as one, so a `{key}` within quotes or a comment is refused.
fn with_identifiers(statement: &str, identifiers: &BTreeMap<String, String>, driver: Driver) -> Result<String, String> {
    let (mut text, mut rest, mut used) = (String::new(), statement, BTreeSet::new());
    let mut literal = String::new();
    while let Some((before, after)) = rest.split_once('{') {
        text.push_str(before);
        literal.push_str(before);
        let key = &after[..after.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).unwrap_or(after.len())];
        let (Some(name), Some(following)) = (identifiers.get(key), after[key.len()..].strip_prefix('}')) else {
            text.push('{');
            literal.push('{');
            rest = after;
            continue;
        };
        // Side by side, two quoted names would read as one with a quote in it.
        let is_joined = text.ends_with(['"', '`', '&']) || following.starts_with(['"', '`']);
        if is_joined || !ends_in_code(&std::mem::take(&mut literal), driver) {
            return Err(format!(
                "{{{key}}} is inside quotes or a comment, or follows a backslash; the host quotes a name itself, and a value belongs in `parameters`"
            ));
        }
        driver.check_identifier(name).map_err(|why| format!("identifier {key}: {why}"))?;
        let quote = if driver == Driver::Mysql { "`" } else { "\"" };
        text.extend([quote, &name.replace(quote, &quote.repeat(2)), quote]);
        if text.len() > MAX_BYTES {
            return Err(too_long());
        }
        used.insert(key);
        rest = following;
    }
    match identifiers.keys().find(|key| !used.contains(key.as_str())) {
        Some(key) => Err(format!(
            "identifier {key} is not used; write {{{key}}} in the statement, with letters, digits, _ and - in its key"
        )),
        None => Ok(text + rest),
    }
}

/// Whether SQL text that begins outside quotes and comments also ends there. It errs towards no.
fn ends_in_code(mut text: &str, driver: Driver) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || !c.is_ascii();
    // What a backslash does depends on the server's settings.
    if text.contains('\\') {
        return false;
    }
    let mut is_in_word = false;
    while let Some(first) = text.chars().next() {
        let after = &text[first.len_utf8()..];
        let tag = after.find(|c| !is_word(c)).filter(|end| after[*end..].starts_with('$')).map(|end| &text[..end + 2]);
        let (opener, closer) = match (first, driver, tag) {
            ('\'' | '"', ..) | ('`', Driver::Mysql, _) => (&text[..1], &text[..1]),
            ('#', Driver::Mysql, _) => ("#", "\n"),
            ('-', ..) if after.starts_with('-') => ("--", "\n"),
            ('/', ..) if after.starts_with('*') => ("/*", "*/"),
            ('$', Driver::Postgres, Some(tag)) if !is_in_word => (tag, tag),
            _ => {
                let word = text.find(|c| !is_word(c)).unwrap_or(text.len());
                is_in_word = word > 0 || (is_in_word && first == '$');
                text = &text[word.max(first.len_utf8())..];
                continue;
            }
        };
        let Some((inside, rest)) = text[opener.len()..].split_once(closer) else { return false };
        // The servers differ in whether comments nest, and in which of them are code.
        let is_doubtful = match opener {
            "/*" => {
                inside.contains("/*") || inside.ends_with('/') || inside.starts_with('!') || inside.starts_with("M!")
            }
            "--" => {
                inside.trim_end().contains('\r')
                    || (driver == Driver::Mysql && inside.starts_with(|c: char| !c.is_ascii_whitespace()))
            }
            _ => false,
        };
        if is_doubtful {
            return false;
        }
        (text, is_in_word) = (rest, false);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quoted(statement: &str, name: &str, driver: Driver) -> Result<String, String> {
        with_identifiers(statement, &BTreeMap::from([("db".to_owned(), name.to_owned())]), driver)
    }

    #[test]
    fn a_name_stays_one_identifier() {
        let name = r#"we"i`rd; {db} --"#;
        assert_eq!(
            quoted("DROP {db}.{db} '{x}'", name, Driver::Postgres).unwrap(),
            r#"DROP "we""i`rd; {db} --"."we""i`rd; {db} --" '{x}'"#
        );
        assert_eq!(quoted("DROP USER {db}@'%'", name, Driver::Mysql).unwrap(), r#"DROP USER `we"i``rd; {db} --`@'%'"#);
    }

    #[test]
    fn a_name_goes_only_where_the_server_reads_one() {
        for (statement, [in_postgres, in_mysql]) in [
            ("SELECT 'it''s', \"a\" /* ' */ -- '\n FROM {db}", [true, true]),
            ("SELECT $1, a$b$, $x$ ' $x$ FROM {db}", [true, false]),
            ("SELECT 1 # '\n FROM {db}", [false, true]),
            ("SELECT '{db}'", [false, false]),
            ("SELECT 'a {db} b'", [false, false]),
            ("DROP DATABASE \"{db}\"", [false, false]),
            ("DROP DATABASE {db}{db}", [false, false]),
            ("DROP DATABASE U&{db}", [false, false]),
            ("DO $$ BEGIN DROP ROLE {db}; END $$", [false, true]),
            ("SELECT 1 -- {db}", [false, false]),
            ("SELECT 1 /* /* */ {db} */", [false, false]),
            ("SELECT 1 --'\n {db} '", [true, false]),
            (r"SELECT 'a\' {db} '", [false, false]),
            ("SELECT 1", [false, false]),
        ] {
            let is_accepted = [Driver::Postgres, Driver::Mysql].map(|driver| quoted(statement, "a", driver).is_ok());
            assert_eq!(is_accepted, [in_postgres, in_mysql], "{statement}");
        }
    }

    #[test]
    fn a_name_that_the_server_would_change_is_refused() {
        let is_accepted = |name: &str, driver| quoted("{db}", name, driver).is_ok();
        assert!(is_accepted(&"a".repeat(63), Driver::Postgres) && is_accepted(&"é".repeat(32), Driver::Mysql));
        for name in ["", "a\0b", &"a".repeat(64), &"é".repeat(32)] {
            assert!(!is_accepted(name, Driver::Postgres), "{name}");
        }
        assert!(!is_accepted("keep ", Driver::Mysql));
    }
}
