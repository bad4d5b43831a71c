//! What the admission policy reads from the ledger. `deploy/chart/files/admits.cel` is the reader.
//!
//! The policy takes a rule's bounds from the same write that claims them, so one that is out of
//! date cannot put a finalizer where the host would not look for it.

use sha2::{Digest, Sha256};

use super::selector::Selector;
use crate::object::api_group;
use crate::rule::{Match, Rule};

impl Rule {
    /// A line for each wanted entry: finalizer, kind, namespaces, excluded namespaces, labels and condition.
    pub fn admission_terms(&self, is_wanted: impl Fn(&Match) -> bool) -> String {
        let line = |(index, entry): (usize, &Match)| {
            let bounds = entry.bounds();
            let version = entry.api_version.rsplit('/').next().unwrap_or_default();
            // An object with no namespace is tested as the empty name.
            let anywhere = if bounds.exclude_namespaces.is_empty() { "^.*$" } else { "^.+$" };
            let mut places = vec![bounds.namespaces.as_deref().map_or(anywhere.to_owned(), any_of)];
            places.extend((!bounds.within.is_empty()).then(|| within_pattern(&bounds.within)));
            [
                self.finalizer.clone(),
                format!("{}/{version}/{}", api_group(&entry.api_version), entry.kind),
                places.join(","),
                if bounds.exclude_namespaces.is_empty() { "^!".to_owned() } else { any_of(&bounds.exclude_namespaces) },
                entry.selector().map(Selector::admission_terms).unwrap_or_default(),
                self.condition(index).map(condition_id).unwrap_or_default(),
            ]
            .join(";")
        };
        let entries = self.matches.iter().enumerate().filter(|(_, entry)| self.is_adding() && is_wanted(entry));
        entries.map(line).collect::<Vec<_>>().join("\n")
    }

    /// An entry's `when`, as written.
    pub fn condition(&self, index: usize) -> Option<&str> {
        self.source["match"][index]["when"].as_str().map(str::trim)
    }
}

/// CEL cannot run text, so the policy has its own copy of each `when`, and uses it only under this name.
pub fn condition_id(when: &str) -> String {
    hex::encode(&Sha256::digest(when)[..8])
}

/// Matches the host's `--namespace`s, and the empty name that an object without a namespace is tested as.
pub fn within_pattern(namespaces: &[String]) -> String {
    format!("^$|{}", any_of(namespaces))
}

fn any_of(patterns: &[String]) -> String {
    let pattern =
        |text: &String| if text.bytes().all(|b| b == b'*') { ".+".to_owned() } else { text.replace('*', ".*") };
    format!("^({})$", patterns.iter().map(pattern).collect::<Vec<_>>().join("|"))
}
