//! The rules that may be missing from a catalog only because of a fault.

use crate::rule::RuleKind;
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
        let in_source = |file: &str| {
            let of_its_kind = || self.files.get(&RuleKind::named(file.split_once('/')?.0)?.all_sources());
            self.files.get(file).or_else(of_its_kind)
        };
        self.rules.get(rule).or_else(|| file.map_or_else(|| self.files.values().next(), in_source))
    }
}
