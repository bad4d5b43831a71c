//! Rules: reading them, matching objects, and expanding their templates. No I/O.

mod conform;
mod document;
mod escape;
mod expression;
mod file;
pub mod grant;
mod matcher;
mod meter;
pub mod names;
mod problem;
mod reserved;
mod selector;
mod spec;
mod template;
#[cfg(test)]
mod tests;
mod units;
pub mod url_scope;
mod validate;

use std::time::Duration;

pub use conform::{Templates, conform};
pub use expression::Scope;
pub use file::{MAX_FILE_BYTES, RuleFile, read_file};
pub use matcher::{Fit, Match};
pub use problem::{Diagnostic, Origin, Problem};
pub use reserved::Reserved;
pub use spec::OnUnmatch;
pub use template::ConfigTemplate;
pub use units::{Size, duration};

use crate::object::Object;

/// A rule that passed every check that needs neither its plugin nor a cluster.
#[derive(Debug, Clone)]
pub struct Rule {
    pub name: String,
    pub matches: Vec<Match>,
    pub plugin: String,
    /// As written. It is held against the plugin's schema before it becomes a [`ConfigTemplate`].
    pub config: serde_json::Value,
    pub grants: grant::Grants,
    pub on_unmatch: OnUnmatch,
    pub finalizer: String,
    /// False if the finalizer is someone else's, and we only finish it.
    pub adds_finalizer: bool,
    pub limits: Limits,
    pub retry: Retry,
    pub standing: Standing,
    pub origin: Origin,
    /// The whole `spec`, to tell an edit from a file that was only saved again.
    pub source: serde_json::Value,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub memory: Size,
    pub concurrency: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Retry {
    pub min: Duration,
    pub max: Duration,
}

/// Whether a rule has a plugin that accepts it. One that has none only holds objects.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing {
    Working,
    /// It worked until its plugin vanished, so it goes on protecting new objects.
    Lapsed,
    /// It has not worked since the host started. A typo should not spread finalizers.
    Refused,
}

impl Rule {
    /// How well the object fits, over all match entries.
    pub fn fit(&self, object: &Object) -> Fit {
        let mut best = Fit::Outside;
        for entry in &self.matches {
            best = best.max(entry.fit(object));
            if best == Fit::Selected {
                break;
            }
        }
        best
    }

    /// Whether both rules could act on the same finalizer entry of one object.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.finalizer == other.finalizer
            && self.matches.iter().any(|ours| other.matches.iter().any(|theirs| ours.may_overlap(theirs)))
    }

    /// Whether both rules would treat every object alike, cleanup aside.
    pub fn selects_like(&self, other: &Self) -> bool {
        self.name == other.name
            && self.source["match"] == other.source["match"]
            && (&self.finalizer, self.adds_finalizer) == (&other.finalizer, other.adds_finalizer)
            && (self.on_unmatch, self.standing) == (other.on_unmatch, other.standing)
    }
}

/// A rule from the YAML of its `spec`.
#[cfg(test)]
pub fn for_test(spec: &str) -> Rule {
    let text = format!("apiVersion: epilogue.dev/v1\nkind: Rule\nmetadata: {{name: test}}\nspec: {spec}");
    let mut file = read_file("test.yaml", text.as_bytes());
    assert_eq!(file.faults, []);
    file.rules.remove(0)
}
