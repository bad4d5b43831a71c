//! The names that one installation puts on objects.

use std::fmt;
use std::str::FromStr;

use super::names::{DOMAIN, is_dns_label};
use crate::object::Object;

/// Tells apart the installations that share a cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Instance(Option<String>);

impl Instance {
    pub fn default_finalizer(&self, rule: &str) -> String {
        self.key("", rule)
    }

    /// For a finalizer under this instance's own domain, the rest of its name.
    pub fn own_finalizer<'a>(&self, finalizer: &'a str) -> Option<&'a str> {
        finalizer.strip_prefix(&self.default_finalizer(""))
    }

    /// On a Secret, while objects log in with it.
    pub fn secret_finalizer(&self) -> String {
        self.key("credential.", "in-use")
    }

    pub fn status_annotation(&self, rule: &str) -> String {
        self.key("status.", rule)
    }

    pub fn skip_annotation(&self, rule: &str) -> String {
        self.key("skip.", rule)
    }

    pub fn retry_annotation(&self, rule: &str) -> String {
        self.key("retry.", rule)
    }

    /// The rules that have left a status on the object.
    pub fn rules_with_status<'a>(&self, object: &'a Object) -> impl Iterator<Item = &'a str> {
        let (prefix, annotations) = (self.status_annotation(""), object.json()["metadata"]["annotations"].as_object());
        annotations.into_iter().flatten().filter_map(move |(key, _)| key.strip_prefix(&prefix))
    }

    /// The name of one of the host's own objects, such as its `ledger`.
    pub fn object_name(&self, role: &str) -> String {
        self.0.as_ref().map_or_else(|| format!("epilogue-{role}"), |name| format!("epilogue-{role}-{name}"))
    }

    fn key(&self, prefix: &str, rule: &str) -> String {
        match &self.0 {
            Some(name) => format!("{prefix}{name}.{DOMAIN}/{rule}"),
            None => format!("{prefix}{DOMAIN}/{rule}"),
        }
    }
}

impl FromStr for Instance {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if !is_dns_label(name) {
            return Err("use at most 63 lower-case letters, digits and '-', with no '-' at either end".to_owned());
        }
        Ok(Self((name != "default").then(|| name.to_owned())))
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("default"))
    }
}
