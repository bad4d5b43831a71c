//! Reads the rules and plugins that a command's argument names.

use std::path::Path;

use anyhow::{Context, Result};

use crate::catalog::Listing;
use crate::catalog::RuleSources;
use crate::document::Parsed;
use crate::rule::RuleKind;

pub fn read_directory(path: &Path) -> Result<Listing> {
    Listing::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A directory, or one rule file with the plugins beside it.
pub fn read_directory_or_file(path: &Path) -> Result<Listing> {
    let listing = if path.is_file() { Listing::around(path) } else { Listing::read(path) };
    listing.with_context(|| format!("cannot read {}", path.display()))
}

/// The names of the documents of this kind.
pub fn names_of(kind: RuleKind, sources: &RuleSources) -> Vec<&str> {
    let documents = sources.values().flat_map(Parsed::documents).map(|document| &document.value);
    documents
        .filter(|value| value["kind"] == kind.name())
        .filter_map(|value| value["metadata"]["name"].as_str())
        .collect()
}
