//! What a rule may write under `config`.

use epilogue_sdk::ConfigError;
use epilogue_sdk::config::is_template;
use epilogue_sdk::http::BaseUrl;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The service's address, without the bucket.
    pub endpoint: BaseUrl,
    pub bucket: String,
    /// Only the keys under it go, and the bucket stays. It must end in /.
    pub prefix: Option<String>,
    #[serde(default)]
    pub addressing: Addressing,
}

/// Path puts the bucket after the endpoint, and VirtualHost before its host name.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Addressing {
    #[default]
    Path,
    VirtualHost,
}

impl Config {
    /// When the rule loads: as far as its templates allow.
    pub fn check_written(&self) -> Result<(), ConfigError> {
        if !is_template(&self.bucket) {
            self.check_bucket()?;
        }
        match self.prefix.as_deref() {
            Some(prefix) if !is_template(prefix) => check_prefix(prefix),
            Some(prefix) if !prefix.ends_with("}}") => {
                check_prefix(&format!("a{}", prefix.rsplit("}}").next().unwrap_or_default()))
            }
            _ => Ok(()),
        }
    }

    pub fn check_expanded(&self) -> Result<(), ConfigError> {
        self.check_bucket()?;
        self.prefix.as_deref().map_or(Ok(()), check_prefix)
    }

    /// What is allowed, and likely to be a mistake.
    pub fn notice(&self) -> Option<&'static str> {
        match self.prefix.as_deref() {
            Some(prefix) if prefix.ends_with("}}") => {
                Some("/prefix: ends in a template; unless its value ends in /, every cleanup stalls")
            }
            prefix if !is_template(&self.bucket) && !prefix.is_some_and(is_template) => {
                Some("/bucket: has no template, and nor has a prefix, so the deletion of any one object empties it")
            }
            _ => None,
        }
    }

    /// A name that cannot be a bucket's would pass for one that is already gone.
    fn check_bucket(&self) -> Result<(), ConfigError> {
        // Old buckets have capitals and underscores, which a host name would lose.
        let is_old_style = |c: char| self.addressing == Addressing::Path && (c.is_ascii_uppercase() || c == '_');
        let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || is_old_style(c);
        let has_legal_labels = self.bucket.split('.').all(|label| !label.is_empty() && label.chars().all(is_legal));
        if (3..=255).contains(&self.bucket.len()) && has_legal_labels {
            return Ok(());
        }
        Err(ConfigError::at(
            "/bucket",
            format!("{:?} is not the name of a bucket; a folder belongs in `prefix`", self.bucket),
        ))
    }
}

fn check_prefix(prefix: &str) -> Result<(), ConfigError> {
    match prefix.strip_suffix('/') {
        None => Err(ConfigError::at("/prefix", "must end in /, or pr-1 would take pr-10 along")),
        Some(path) if path.split('/').any(|segment| ["", ".", ".."].contains(&segment.trim())) => Err(ConfigError::at(
            "/prefix",
            format!("{prefix:?} has a segment that is empty or only dots, as when a value is missing"),
        )),
        Some(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use epilogue_sdk::{Value, json};

    use super::*;

    fn config(mut fields: Value) -> Config {
        fields["endpoint"] = json!("https://s3.example.com");
        Config::deserialize(fields).unwrap()
    }

    #[test]
    fn what_could_reach_other_keys_is_refused() {
        for prefix in ["", "/", "pr-1", "/a/", "a//", "a/ /", "a/../"] {
            assert!(config(json!({"bucket": "shared", "prefix": prefix})).check_expanded().is_err(), "{prefix}");
        }
        for bucket in ["", "a", "env-a/x", "env?x", "a..b", "env a", "{{ a }}"] {
            assert!(config(json!({"bucket": bucket})).check_expanded().is_err(), "{bucket}");
        }
        assert!(config(json!({"bucket": "Old_one", "addressing": "VirtualHost"})).check_expanded().is_err());
        assert!(config(json!({"bucket": "Old_one", "prefix": "a b/é/"})).check_expanded().is_ok());
    }

    #[test]
    fn a_template_excuses_only_its_own_part() {
        let loads = |prefix| config(json!({"bucket": "{{ a }}", "prefix": prefix})).check_written().is_ok();
        assert_eq!(["pr-{{ a }}/", "{{ a }}", "{{ a }}/logs", "{{ a }}//"].map(loads), [true, true, false, false]);
    }
}
