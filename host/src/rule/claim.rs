//! Where a finalizer of ours may be. A claim outlives the rule that made it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Bounds, Instance, Match, Rule, Site, Standing, names};
use crate::document::Problem;
use crate::object::Object;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    pub rule: String,
    pub finalizer: String,
    #[serde(flatten)]
    pub bounds: Bounds,
}

impl Rule {
    /// None if the finalizer is someone else's, and none for a team's rule, whose class claims the kind.
    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        let entries = self
            .matches
            .iter()
            .filter(|_| self.adds_finalizer && self.standing != Standing::Orphaned && !self.is_of_a_team());
        entries.map(|entry| Claim {
            rule: self.name.clone(),
            finalizer: self.finalizer.clone(),
            bounds: entry.bounds(),
        })
    }
}

impl Claim {
    /// For the finalizer of a team's rule on this object.
    pub fn of_team(rule: String, object: &Object, instance: &Instance) -> Self {
        let namespaces = object.namespace().map(|name| vec![name.to_owned()]);
        let bounds = Bounds { namespaces, ..Bounds::of_kind(object.api_version(), object.kind()) };
        Self { finalizer: instance.default_finalizer(&rule), rule, bounds }
    }

    /// Where a rule has the finalizer under another version of the kind, one watch must see both.
    pub fn in_version_of(mut self, rules: &[&Rule]) -> Self {
        let heirs = rules.iter().filter(|rule| rule.finalizers().any(|name| name == self.finalizer));
        let is_same_kind = |entry: &&Match| entry.is_for_kind(&self.bounds.api_version, &self.bounds.kind);
        if let Some(api_version) =
            heirs.flat_map(|rule| &rule.matches).find(is_same_kind).map(|entry| entry.api_version.clone())
        {
            self.bounds.api_version = api_version;
        }
        self
    }
}

/// A rule that only holds, for each rule name and finalizer among the claims.
pub fn orphan_rules(claims: impl IntoIterator<Item = Claim>, instance: &Instance) -> Result<Vec<Rule>, Problem> {
    let mut grouped: BTreeMap<_, Vec<Bounds>> = BTreeMap::new();
    for Claim { rule, finalizer, bounds } in claims {
        grouped.entry((rule, finalizer)).or_default().push(bounds);
    }
    let site = Site { instance: instance.clone(), namespaces: Vec::new() };
    let orphan_rule = |((name, finalizer), bounds): ((String, String), Vec<Bounds>)| {
        let entry = json!({"apiVersion": bounds[0].api_version, "kind": bounds[0].kind});
        let spec = json!({"plugin": "none", "match": [entry], "finalizer": {"name": finalizer}});
        Ok(Rule {
            matches: bounds.iter().map(Match::of_bounds).collect::<Result<_, _>>()?,
            standing: Standing::Orphaned,
            source: json!({"match": bounds}),
            ..Rule::from_spec(&name, &spec, &site)?
        })
    };
    grouped.into_iter().map(orphan_rule).collect()
}

/// A claim for each finalizer under the instance's own domain that the object has outside the bounds of all rules.
/// A backup tool brings these about when it restores an object into another namespace.
pub fn stray_claims(object: &Object, rules: &[Rule], instance: &Instance) -> Vec<Claim> {
    let claim = |finalizer: &str| {
        let usual_rule = instance.own_finalizer(finalizer)?;
        let users = || rules.iter().filter(|rule| rule.finalizers().any(|name| name == finalizer));
        if users().flat_map(|rule| &rule.matches).any(|entry| entry.is_around(object)) {
            return None;
        }
        let named = users().next().map_or(usual_rule, |rule| &rule.name);
        let bounds = Bounds::of_kind(object.api_version(), object.kind());
        let rule = if names::check_rule(named).is_ok() { named } else { "unknown" };
        Some(Claim { rule: rule.to_owned(), finalizer: finalizer.to_owned(), bounds })
    };
    object.finalizers().filter_map(claim).collect()
}
