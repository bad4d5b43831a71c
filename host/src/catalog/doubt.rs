//! The rules that may be missing from a catalog only because of a fault.

use std::collections::BTreeMap;

/// Each with its fault.
#[derive(Clone, Default)]
pub struct InDoubt {
    pub rules: BTreeMap<String, String>,
    /// A file that does not parse can hold any rule.
    pub files: BTreeMap<String, String>,
}

impl InDoubt {
    /// Why a rule that was last seen in `file` may be missing. Without a file, any may be its own.
    pub fn about(&self, rule: &str, file: Option<&str>) -> Option<&String> {
        self.rules.get(rule).or_else(|| file.map_or_else(|| self.files.values().next(), |file| self.files.get(file)))
    }
}
