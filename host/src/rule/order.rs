//! What rules say about each other: who owns a finalizer, and who goes first.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Mode, Rule};
use crate::document::Problem;
use crate::text;

pub type Rules<'a> = BTreeMap<&'a str, &'a Rule>;

/// One entry of `after`. [`link`] fills in what only the other rules can tell.
#[derive(Debug, Clone, PartialEq)]
pub struct Predecessor {
    /// `None` if the entry names a finalizer.
    pub rule: Option<String>,
    pub finalizers: Vec<String>,
    pub is_retiring: bool,
}

/// The rule with what only the others can tell.
pub fn link<'a>(rule: &'a Rule, rules: &Rules<'_>) -> Cow<'a, Rule> {
    let (after, former_names) = (predecessors(rule, rules), former_names(rule, rules));
    if after == rule.after && former_names == rule.former_names {
        return Cow::Borrowed(rule);
    }
    Cow::Owned(Rule { after, former_names, ..rule.clone() })
}

/// A default finalizer spells a rule's name. If that rule still exists and may hold the same object, the name is its own.
pub fn former_names(rule: &Rule, rules: &Rules<'_>) -> Vec<String> {
    let is_taken = |name: &str| name == rule.name || rules.get(name).is_some_and(|other| other.may_overlap(rule));
    let names = rule.finalizers().filter_map(|finalizer| rule.instance.own_finalizer(finalizer));
    names.filter(|name| !is_taken(name)).map(str::to_owned).collect()
}

/// An entry whose rule has gone keeps the names that it had.
fn predecessors(rule: &Rule, rules: &Rules<'_>) -> Vec<Predecessor> {
    let link = |after: &Predecessor| {
        let mut linked = Predecessor { is_retiring: false, ..after.clone() };
        for other in meant_by(after, rule, rules) {
            linked.is_retiring |= other.mode == Mode::Retire;
            if after.rule.is_some() {
                linked.finalizers = other.finalizers().map(str::to_owned).collect();
            }
        }
        linked
    };
    rule.after.iter().map(link).collect()
}

/// Why the rule cannot run beside the others, which include it.
///
/// It may go on naming a rule that has gone if its `running` version does, or it could not even be paused.
pub fn conflict(rule: &Rule, rules: &Rules<'_>, running: Option<&Rule>) -> Option<Problem> {
    let is_excused = |name: &str| {
        let is_named = |old: &Rule| {
            old.after.iter().filter_map(|after| after.rule.as_ref()).chain(&old.retire_after).any(|named| named == name)
        };
        !rules.contains_key(name) && running.is_some_and(is_named)
    };
    collision(rule, rules)
        .or_else(|| dangling(rule, rules, is_excused))
        .or_else(|| cycle(rule, rules))
        .or_else(|| waits_for_own_secret(rule, rules))
}

/// A foreground deletion waits for the target's dependents, and its Secret may be one that waits for the target.
fn waits_for_own_secret(rule: &Rule, rules: &Rules<'_>) -> Option<Problem> {
    rule.grants.target_secrets().first()?;
    let (mut seen, mut pending) = (BTreeSet::new(), vec![rule]);
    while let Some(next) = pending.pop() {
        if next.after.iter().flat_map(|after| &after.finalizers).any(|name| name == "foregroundDeletion") {
            let through = if next.name == rule.name { String::new() } else { format!(" through rule {}", next.name) };
            let message = format!(
                "waits for foregroundDeletion{through}, which cannot go with targetSecretKeyRef: if the target owns \
                 the Secret, each would wait for the other"
            );
            return Some(Problem::new("/spec/after", message));
        }
        let ahead = next.after.iter().flat_map(|after| meant_by(after, next, rules));
        pending.extend(ahead.filter(|other| seen.insert(&other.name)));
    }
    None
}

fn collision(rule: &Rule, rules: &Rules<'_>) -> Option<Problem> {
    rules.values().filter(|other| other.name != rule.name).find_map(|other| {
        let shared = rule.finalizers().find(|name| other.finalizers().any(|theirs| theirs == *name))?;
        let field = if shared == rule.finalizer { "name" } else { "formerNames" };
        let place = other.origin.place("/metadata/name");
        let message =
            format!("rule {} at {place} uses {shared} too, and their kinds and namespaces can overlap", other.name);
        other.may_overlap(rule).then(|| Problem::new(format!("/spec/finalizer/{field}"), message))
    })
}

/// Waiting for nothing would run a cleanup sooner than its author meant.
fn dangling(rule: &Rule, rules: &Rules<'_>, is_excused: impl Fn(&str) -> bool) -> Option<Problem> {
    let unknown = |name: &str| {
        let hint = text::nearest_hint(name, rules.keys().copied().filter(|known| *known != rule.name));
        format!("no rule {name:?} is loaded{hint}")
    };
    for (index, after) in rule.after.iter().enumerate() {
        let Some(name) = after.rule.as_ref().filter(|name| !is_excused(name)) else { continue };
        let message = match rules.get(name.as_str()) {
            Some(other) if other.may_overlap(rule) => continue,
            Some(_) => {
                format!("rule {name} never holds the same object; to order rules across kinds, use retire.after")
            }
            None => unknown(name),
        };
        return Some(Problem::new(format!("/spec/after/{index}/rule"), message));
    }
    let (index, name) = rule
        .retire_after
        .iter()
        .enumerate()
        .find(|(_, name)| !rules.contains_key(name.as_str()) && !is_excused(name))?;
    Some(Problem::new(format!("/spec/retire/after/{index}"), unknown(name)))
}

/// Both kinds of waiting count together, since a retiring rule does both.
fn cycle(rule: &Rule, rules: &Rules<'_>) -> Option<Problem> {
    let mut seen = BTreeSet::new();
    let mut paths: VecDeque<_> = waits_for(rule, rules)
        .map(|(at, other)| (at, format!("{} waits for {}", rule.name, other.name), other))
        .collect();
    while let Some((at, path, last)) = paths.pop_front() {
        if last.name == rule.name {
            return Some(Problem::new(at, format!("is a cycle, so nothing in it could finish: {path}")));
        }
        if seen.insert(&last.name) {
            for (_, next) in waits_for(last, rules) {
                paths.push_back((at, format!("{path}, which waits for {}", next.name), next));
            }
        }
    }
    None
}

fn waits_for<'a>(rule: &'a Rule, rules: &'a Rules<'a>) -> impl Iterator<Item = (&'static str, &'a Rule)> {
    let on_one_object = rule.after.iter().flat_map(|after| meant_by(after, rule, rules));
    let across_kinds = rule.retire_after.iter().filter_map(|name| rules.get(name.as_str()).copied());
    on_one_object.map(|other| ("/spec/after", other)).chain(across_kinds.map(|other| ("/spec/retire/after", other)))
}

fn meant_by<'a>(after: &'a Predecessor, rule: &'a Rule, rules: &'a Rules<'a>) -> impl Iterator<Item = &'a Rule> {
    rules.values().copied().filter(|other| match &after.rule {
        Some(name) => other.name == *name,
        None => {
            other.finalizers().any(|name| after.finalizers.iter().any(|ours| ours == name)) && other.may_overlap(rule)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::for_test;

    /// The conflict of the first of some rules, which are called a, b, c and so on.
    fn first_conflict(specs: &[&str]) -> String {
        let rule = |(spec, name): (&&str, char)| {
            let kind = if spec.contains("match") { "" } else { "match: [{apiVersion: v1, kind: Pod}]," };
            let finalizer = if spec.starts_with("finalizer") {
                String::new()
            } else {
                format!("finalizer: {{name: x.io/{name}}},")
            };
            Rule { name: name.to_string(), ..for_test(&format!("{{plugin: p, {kind} {finalizer} {spec}}}")) }
        };
        let rules: Vec<_> = specs.iter().zip('a'..).map(rule).collect();
        let by_name = rules.iter().map(|rule| (rule.name.as_str(), rule)).collect();
        conflict(&rules[0], &by_name, None).map(|problem| problem.to_string()).unwrap_or_default()
    }

    #[test]
    fn a_former_name_is_one_that_no_rule_for_the_same_objects_has() {
        let rule = |name: &str, kind: &str, finalizer: &str| Rule {
            name: name.to_owned(),
            ..for_test(&format!("{{plugin: p, match: [{{apiVersion: v1, kind: {kind}}}], finalizer: {finalizer}}}"))
        };
        let former = "[epilogue.dev/gone, epilogue.dev/beside, epilogue.dev/apart, x.io/custom, blue.epilogue.dev/b]";
        let rules = [
            rule("new", "Pod", &format!("{{name: epilogue.dev/new, formerNames: {former}}}")),
            rule("beside", "Pod", "{name: x.io/beside}"),
            rule("apart", "Secret", "{name: epilogue.dev/apart}"),
        ];
        let by_name = rules.iter().map(|rule| (rule.name.as_str(), rule)).collect();
        assert_eq!(link(&rules[0], &by_name).former_names, ["gone", "apart"]);
    }

    #[test]
    fn conflicts_between_rules() {
        const SECRETS: &str = "match: [{apiVersion: v1, kind: Secret}]";
        const OWN_SECRET: &str =
            "allow: {http: [{url: 'https://h', methods: [GET], query: {k: {targetSecretKeyRef: {name: a, key: k}}}}]}";
        const FOREGROUND: &str = "after: [{finalizer: foregroundDeletion}]";
        let cases: [(&[&str], &str); 15] = [
            (&[OWN_SECRET, FOREGROUND], ""),
            (&[&format!("{OWN_SECRET}, {FOREGROUND}")], "each would wait for the other"),
            (&[&format!("{OWN_SECRET}, after: [{{rule: b}}]"), FOREGROUND], "through rule b"),
            (&["after: [{rule: b}, {rule: c}]", "after: [{rule: c}]", ""], ""),
            (&["after: [{finalizer: kubernetes.io/pvc-protection}]"], ""),
            (&["retire: {after: [b]}", SECRETS], ""),
            (&["after: [{rule: b}]", "after: [{rule: c}]", "after: [{rule: b}]"], ""),
            (&["after: [{rule: a}]"], "a waits for a"),
            (&["after: [{finalizer: x.io/a}]"], "a waits for a"),
            (
                &["after: [{rule: b}]", "after: [{finalizer: x.io/c}]", "retire: {after: [a]}"],
                "a waits for b, which waits for c, which waits for a",
            ),
            (&["after: [{rule: z}]"], "no rule \"z\" is loaded"),
            (&["retire: {after: [z]}"], "no rule \"z\" is loaded"),
            (&["after: [{rule: b}]", SECRETS], "use retire.after"),
            (&["finalizer: {name: x.io/new, formerNames: [x.io/b]}", ""], "uses x.io/b too"),
            (&["", "finalizer: {name: x.io/new, formerNames: [x.io/a]}"], "uses x.io/a too"),
        ];
        for (specs, expected) in cases {
            let found = first_conflict(specs);
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{specs:?}: {found}");
        }
    }
}
