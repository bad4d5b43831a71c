//! Rules: reading them, matching objects, and expanding their templates. No I/O.

pub mod address;
mod cel;
mod claim;
#[cfg(test)]
mod fields;
pub mod grant;
mod instance;
mod matching;
pub mod names;
mod object;
pub mod order;
#[cfg(test)]
mod properties;
mod read;
mod resource;
mod secret_claim;
mod spec;
mod team;
#[cfg(test)]
mod tests;
mod units;
mod validate;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::cel::{ConfigTemplate, Expression, Scope, Variables, cel_warnings};
pub use claim::{Claim, orphan_rules, stray_claims};
pub use grant::Reserved;
pub use instance::Instance;
pub use matching::{
    Bounds, Fit, Match, Selector, condition_id, is_built_in_cluster_scoped, usual_plural, within_pattern,
};
pub use object::{
    Condition, Counts, InForce as SpecInForce, Input as ObjectInput, ObjectStatus, RuleKind, RuleObject, crds,
};
pub use order::Predecessor;
pub use read::{read, schema};
pub use resource::Resource;
pub use secret_claim::{NeededSecret, SecretClaim};
pub use spec::{Freshness, Mode, OnUnmatch, OwnerScope, WhenOverdue};
pub use team::{Class, MOST_RULES, Membership, NamespaceRule};
pub use units::{Size, duration};

use crate::document::{Origin, Problem};
use crate::object::{Extent, Object};
use crate::pace::Pace;

/// A rule that passed every check that needs neither its plugin nor a cluster.
#[derive(Debug, Clone)]
pub struct Rule {
    pub name: String,
    pub matches: Vec<Match>,
    pub plugin: String,
    /// As written. It is held against the plugin's schema before it becomes a [`ConfigTemplate`].
    pub config: serde_json::Value,
    pub grants: grant::Grants,
    /// How much of an object the templates in the grants may read.
    pub extent_of_grants: Extent,
    pub mode: Mode,
    pub on_unmatch: OnUnmatch,
    pub finalizer: String,
    pub former_finalizers: Vec<String>,
    /// What the rule was called before, as far as its finalizers tell. [`order::link`] fills it in.
    pub former_names: Vec<String>,
    /// False if the finalizer is someone else's, and we only finish it.
    pub adds_finalizer: bool,
    pub after: Vec<Predecessor>,
    pub retire_after: Vec<String>,
    pub deadline: Option<Deadline>,
    pub brake: Option<Brake>,
    pub resource: Option<Resource>,
    pub skip_when: Option<Expression>,
    pub allows_skip: bool,
    pub freshness: Freshness,
    pub limits: Limits,
    pub retry: Retry,
    pub instance: Instance,
    /// For a NamespaceRule, whose name is then `NAMESPACE/NAME`.
    pub team: Option<Arc<Membership>>,
    pub pace: Pace,
    pub standing: Standing,
    pub controls: Controls,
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

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    pub after: Duration,
    pub then: WhenOverdue,
}

#[derive(Debug, Clone, Copy)]
pub struct Brake {
    pub max: usize,
    pub per: Duration,
}

/// The installation that rules are read for.
#[derive(Debug, Clone, Default)]
pub struct Site {
    pub instance: Instance,
    /// Empty for the whole cluster.
    pub namespaces: Vec<String>,
}

/// What the ledger says about a rule.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Controls {
    /// `epilogue release` has told this host to stop adding the finalizer.
    pub halted: bool,
    pub braked: bool,
    /// Someone has run `epilogue pause`.
    pub paused: bool,
    /// The ledger cannot be written and lacks a claim of this rule, which therefore adds nothing.
    pub unrecorded: bool,
    /// Its cluster object is being deleted, or could still go unnoticed, so it adds nothing.
    pub withdrawn: bool,
    /// Grows with each `epilogue retry` and `epilogue resume`.
    pub nudges: u64,
}

/// Whether a rule has a plugin that accepts it. One that has none runs no cleanup.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    Working,
    /// It has protected objects before, and goes on doing so although it cannot run now.
    Lapsed,
    /// It has never worked. A typo should not spread finalizers.
    Refused,
    /// Its plugin is being fetched or compiled for the first time. It protects objects meanwhile.
    Loading,
    /// It has worked, and its mode changed while its next plugin is being fetched or compiled.
    Replacing,
    /// A placeholder for a removed rule, made from its [`Claim`]s. It reports the objects that keep the finalizer.
    Orphaned,
}

impl Standing {
    pub fn has_worked(self) -> bool {
        matches!(self, Self::Working | Self::Lapsed | Self::Replacing)
    }
}

impl Rule {
    /// How well the object fits, over all match entries.
    pub fn fit(&self, object: &Object) -> Fit {
        let (mut best, scope) = (Fit::Outside, Scope::new(object).paced(&self.pace));
        for entry in &self.matches {
            best = best.max(entry.fit(&scope));
            if best == Fit::Selected {
                break;
            }
        }
        best
    }

    /// The finalizer's name, then its former ones.
    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.finalizer).chain(&self.former_finalizers).map(String::as_str)
    }

    /// The names under which the object has this rule's finalizer.
    pub fn finalizers_on<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a str> {
        self.finalizers().filter(|name| object.has_finalizer(name))
    }

    /// Whether the object has this rule's finalizer, and it is for this rule to take off.
    pub fn holds(&self, object: &Object) -> bool {
        self.finalizers_on(object).next().is_some()
            && if self.adds_finalizer {
                self.matches.iter().any(|entry| entry.is_around(object))
            } else {
                self.fit(object) == Fit::Selected
            }
    }

    /// Whether objects that match get the finalizer now.
    pub fn is_adding(&self) -> bool {
        self.adds_finalizer
            && matches!(self.mode, Mode::Active | Mode::Paused)
            && (self.standing.has_worked() || self.standing == Standing::Loading)
            && !self.controls.halted
            && !self.controls.unrecorded
            && !self.controls.withdrawn
    }

    /// Whether a deleting object's attempts may start from the watch's copy.
    pub fn trusts_the_watch(&self) -> bool {
        self.freshness == Freshness::Watch && self.resource.is_none() && self.mode == Mode::Active
    }

    /// Whether a metadata watch is enough for this entry.
    pub fn reads_only_metadata(&self, entry: &Match) -> bool {
        let waits_for_a_namespace = entry.kind == "Namespace" && self.after.iter().any(|after| after.rule.is_none());
        entry.reads_only_metadata()
            && !waits_for_a_namespace
            && self.resource.as_ref().is_none_or(Resource::reads_only_metadata)
            && self.skip_when.as_ref().is_none_or(Expression::reads_only_metadata)
            && self.grants.target_secrets().iter().all(grant::SecretName::reads_only_metadata)
    }

    /// How much of each object a watch has to deliver for this entry.
    pub fn extent_to_watch(&self, entry: &Match) -> Extent {
        match self.reads_only_metadata(entry) {
            false => Extent::Whole,
            true if self.skip_when.is_some() || entry.has_when() => Extent::Metadata,
            true => Extent::Outline,
        }
    }

    /// Whether some object could be within both rules' bounds.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.matches.iter().any(|ours| other.matches.iter().any(|theirs| ours.may_overlap(theirs)))
    }

    /// Whether both rules would give the same objects work, whatever the work is.
    pub fn selects_like(&self, other: &Self) -> bool {
        let depths = |rule: &Self| rule.matches.iter().map(|entry| rule.reads_only_metadata(entry)).collect::<Vec<_>>();
        let secrets =
            |rule: &Self| rule.grants.target_secrets().iter().map(|name| name.source.clone()).collect::<Vec<_>>();
        self.name == other.name
            && self.source["match"] == other.source["match"]
            && self.source["resource"]["id"] == other.source["resource"]["id"]
            && (&self.source["skipWhen"], self.allows_skip) == (&other.source["skipWhen"], other.allows_skip)
            && self.finalizers().eq(other.finalizers())
            && self.former_names == other.former_names
            && (self.adds_finalizer, self.is_adding()) == (other.adds_finalizer, other.is_adding())
            && (self.mode, self.on_unmatch, self.standing) == (other.mode, other.on_unmatch, other.standing)
            && depths(self) == depths(other)
            && secrets(self) == secrets(other)
    }

    pub fn status_annotation(&self) -> String {
        self.instance.status_annotation(&self.name)
    }

    /// The key and value of each annotation that asks to skip this rule, under its name or a former one.
    pub fn skip_annotations_on<'a>(&self, object: &'a Object) -> impl Iterator<Item = (String, &'a str)> {
        let keys =
            std::iter::once(&self.name).chain(&self.former_names).map(|name| self.instance.skip_annotation(name));
        keys.filter_map(|key| object.annotation(&key).map(|value| (key, value)))
    }

    pub fn retry_annotation(&self) -> String {
        self.instance.retry_annotation(&self.name)
    }

    /// A rule from a `spec` that was not read from a file.
    pub fn from_spec(name: &str, spec: &serde_json::Value, site: &Site) -> Result<Self, Problem> {
        let own_name = names::of_team(name).map_or(name, |(_, own_name)| own_name);
        let document = serde_json::json!({"apiVersion": validate::API_VERSION, "kind": "Rule", "metadata": {"name": own_name}, "spec": spec});
        let document = serde_json::from_value(document).map_err(|error| Problem::new("/spec", error.to_string()))?;
        Ok(Self { name: name.to_owned(), ..validate::rule(document, spec, &Origin::default(), site)? })
    }
}

#[cfg(test)]
fn read_file(name: &str, bytes: &[u8], site: &Site) -> read::SourceRules {
    read(&crate::document::parse(name, bytes), site)
}

/// A rule from the YAML of its `spec`.
#[cfg(test)]
pub fn for_test(spec: &str) -> Rule {
    let text = format!("apiVersion: epilogue.dev/v1\nkind: Rule\nmetadata: {{name: test}}\nspec: {spec}");
    let mut file = read_file("test.yaml", text.as_bytes(), &Site::default());
    assert_eq!(file.faults, []);
    file.rules.remove(0)
}
