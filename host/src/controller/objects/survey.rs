//! What the host knows at one moment about the rules that are cluster objects.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::catalog::{LoadedClass, LoadedRule, RuleObjects};
use crate::controller::context::ControllerContext;
use crate::controller::headcount::Totals;
use crate::controller::rule_set::RuleSet;
use crate::document::Diagnostic;
use crate::metrics;
use crate::rule::{Bounds, Claim, Class, Counts, ObjectInput, Rule, RuleKind, Standing, orphan_rules};

/// A watch that is down for less than this does not make every rule's status flap.
const GRACE: Duration = Duration::from_secs(4);

pub struct Survey {
    pub rule_set: Arc<RuleSet>,
    /// Whether the catalog has the administrators' objects as they are now.
    is_current: bool,
    counts: HashMap<String, Counts>,
    totals: Totals,
    /// By a rule's name or a class's label. `None` within the grace.
    troubles: HashMap<String, Option<String>>,
    /// Those that the rules of a class have too, by its label and the one namespace that they concern, if any.
    inherited: HashMap<(String, Option<String>), Option<String>>,
}

/// About one object, whose present spec has been loaded.
pub struct Facts<'a> {
    pub survey: &'a Survey,
    pub input: &'a ObjectInput,
    pub subject: Subject<'a>,
    pub fault: Option<String>,
    /// Its present spec waits for a plugin.
    pub is_deferred: bool,
    pub counts: Counts,
    /// Whether its objects have been listed.
    pub is_counted: bool,
    /// `Some(None)` if it is too soon to say.
    pub trouble: Option<Option<&'a str>>,
}

pub enum Subject<'a> {
    /// With the version that is in force.
    Rule(Option<&'a Arc<LoadedRule>>),
    Class {
        loaded: &'a LoadedClass,
        rules: usize,
    },
    /// Something else has its name, or it is a class that never loaded.
    Displaced,
}

impl<'a> Facts<'a> {
    pub fn rule(&self) -> Option<&'a LoadedRule> {
        if let Subject::Rule(loaded) = self.subject { loaded.map(Arc::as_ref) } else { None }
    }
}

impl Survey {
    /// `since` remembers when each trouble began.
    pub fn new(context: &ControllerContext, objects: &RuleObjects, since: &mut HashMap<String, Instant>) -> Self {
        let (rule_set, health) = (context.rule_set(), context.health.subscribe().borrow().troubles.clone());
        since.retain(|key, _| health.contains_key(key));
        let (mut troubles, mut inherited) = (HashMap::new(), HashMap::new());
        for (key, trouble) in health {
            // A confined host has a watch for each namespace, whose key ends in its name.
            let namespace = key.rsplit_once(" in ").map(|(_, name)| name.to_owned());
            let has_lasted = since.entry(key).or_insert_with(Instant::now).elapsed() >= GRACE;
            for rule in trouble.rules {
                let places: [&mut Option<String>; 2] = [
                    troubles.entry(rule.clone()).or_default(),
                    inherited.entry((rule, namespace.clone())).or_default(),
                ];
                places
                    .into_iter()
                    .for_each(|known| *known = known.take().or(has_lasted.then(|| trouble.message.clone())));
            }
        }
        for failure in context.failures.all() {
            let known = troubles.entry(failure.rule.clone()).or_default();
            *known = known.take().or(Some(failure.to_string()));
        }
        let is_current = rule_set.catalog.objects.revision == objects.revision();
        Self {
            rule_set,
            is_current,
            counts: metrics::counts_by_rule(),
            totals: context.headcounts.totals(),
            troubles,
            inherited,
        }
    }

    /// `None` until the catalog has caught up with the object.
    pub fn facts<'a>(&'a self, input: &'a Arc<ObjectInput>) -> Option<Facts<'a>> {
        let (catalog, name, source) = (&self.rule_set.catalog, &input.identity.name, input.source());
        let is_loaded = |loaded: Option<&Arc<ObjectInput>>| loaded.is_some_and(|loaded| Arc::ptr_eq(loaded, input));
        if let Some(namespace) = &input.identity.namespace {
            let (team, name) = (catalog.teams.get(namespace)?, input.identity.to_string());
            let member = team.members.get(&name).filter(|member| is_loaded(member.object.as_ref()))?;
            // Its class may have been applied together with it.
            let is_final =
                Arc::ptr_eq(&team.classes, &catalog.classes) && (self.is_current || member.faults.is_empty());
            return is_final.then(|| self.of_rule(input, &name, joined(&member.faults), member.is_deferred));
        }
        is_loaded(catalog.objects.inputs.get(&source)).then_some(())?;
        let fault = joined(catalog.faults.iter().filter(|fault| fault.file() == source));
        let displaced = |fault: Option<String>| Facts {
            survey: self,
            input,
            subject: Subject::Displaced,
            fault: fault.or(Some(format!("{name} is defined in the host's directory too"))),
            is_deferred: false,
            counts: Counts::default(),
            is_counted: true,
            trouble: None,
        };
        if input.kind == RuleKind::Rule {
            let is_its_own = catalog.files.get(name) == Some(&source);
            let is_deferred = catalog.deferred.contains(name);
            return Some(if is_its_own { self.of_rule(input, name, fault, is_deferred) } else { displaced(fault) });
        }
        let Some(loaded) = catalog.classes.by_name.get(name).filter(|loaded| loaded.class.widest.origin.file == source)
        else {
            return Some(displaced(fault));
        };
        catalog.teams_are_current().then(|| self.of_class(input, loaded, fault))
    }

    fn of_rule<'a>(
        &'a self,
        input: &'a ObjectInput,
        name: &str,
        fault: Option<String>,
        is_deferred: bool,
    ) -> Facts<'a> {
        let loaded = self.rule_set.get(name);
        let protected = loaded.map_or(0, |loaded| self.totals.of(&loaded.rule));
        let is_counted = loaded.is_none_or(|loaded| self.totals.is_current(&loaded.rule));
        let counts = Counts { protected, ..self.counts.get(name).copied().unwrap_or_default() };
        let of_class = |namespace| self.inherited.get(&(loaded?.rule.label().to_owned(), namespace));
        let trouble =
            self.troubles.get(name).or_else(|| of_class(None)).or_else(|| of_class(input.identity.namespace.clone()));
        let (subject, trouble) = (Subject::Rule(loaded), trouble.map(Option::as_deref));
        Facts { survey: self, input, subject, fault, is_deferred, counts, is_counted, trouble }
    }

    fn of_class<'a>(&'a self, input: &'a ObjectInput, loaded: &'a LoadedClass, fault: Option<String>) -> Facts<'a> {
        let (label, mut counts, mut rules) = (Class::label(&input.identity.name), Counts::default(), 0);
        for rule in self.rule_set.all().filter(|rule| rule.label() == label) {
            let protected = self.totals.of(rule);
            counts += Counts { protected, ..self.counts.get(&rule.name).copied().unwrap_or_default() };
            rules += 1;
        }
        let (subject, trouble) = (Subject::Class { loaded, rules }, self.troubles.get(&label).map(Option::as_deref));
        Facts { survey: self, input, subject, fault, is_deferred: false, counts, is_counted: true, trouble }
    }

    /// Why there may be NamespaceRules that the host does not know of.
    pub fn blind_spot(&self) -> Option<String> {
        let unlisted = &self.rule_set.catalog.objects.unlisted;
        let never_listed = unlisted.iter().find(|(source, _)| *source == RuleKind::NamespaceRule.all_sources());
        never_listed.map(|(_, why)| why.clone())
    }

    /// Rules that hold whatever has the rule's finalizer, also where the rule does not load or no longer reaches.
    pub fn stand_ins(&self, input: &ObjectInput) -> Option<Vec<Rule>> {
        let (instance, rule) = (&self.rule_set.catalog.classes.site.instance, input.identity.to_string());
        if !input.kind.is_namespaced() {
            let is_its_orphan_rule = |known: &&Rule| known.name == rule && known.standing == Standing::Orphaned;
            return Some(self.rule_set.around(None).filter(is_its_orphan_rule).cloned().collect());
        }
        let claims = self.rule_set.team_kinds.iter().map(|kind| Claim {
            rule: rule.clone(),
            finalizer: instance.default_finalizer(&rule),
            bounds: Bounds::of_kind(&kind.api_version, &kind.kind),
        });
        orphan_rules(claims, instance).ok()
    }
}

fn joined<'a>(faults: impl IntoIterator<Item = &'a Diagnostic>) -> Option<String> {
    Some(faults.into_iter().map(Diagnostic::message).collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
}
