//! Follows one kind, in one namespace or in all, for all the rules that name it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{error, info, warn};

use super::WatchContext;
use super::dispatcher::{Dispatcher, selects_alike};
use super::teams::Teams;
use crate::catalog::{LoadedRule, Revision};
use crate::cluster::{ApiError, Change, Kind, KindName, Query, Watch};
use crate::controller::if_present;
use crate::controller::rule_set::RuleSet;
use crate::document::Problem;
use crate::ledger::Trouble;
use crate::metrics::WatchHealth;
use crate::object::Extent;
use crate::rule::{Class, Match, Rule, Standing};

/// How often trouble that persists is logged again.
const REMINDER: Duration = Duration::from_secs(300);

pub struct KindWatcher {
    context: Arc<WatchContext>,
    name: KindName,
    namespace: Option<String>,
    /// Of the watchers for one kind, one follows it if it turns out to have no namespaces.
    takes_cluster_scoped: bool,
    rules: Vec<Arc<LoadedRule>>,
    /// The rule set's revision, if the ledger has all that its rules would add here.
    recorded_revision: Option<Revision>,
    watch: Option<Watch>,
    extent: Extent,
    /// Absent until the kind has been discovered.
    dispatcher: Option<Dispatcher>,
    /// Present if teams' finalizers may be on the kind.
    teams: Option<Teams>,
    trouble: Option<(String, Instant)>,
    health: WatchHealth,
    starting: Option<TaskTrackerToken>,
}

impl KindWatcher {
    pub fn new(
        context: Arc<WatchContext>,
        name: KindName,
        namespace: Option<String>,
        takes_cluster_scoped: bool,
    ) -> Self {
        let health =
            WatchHealth::new(format!("{}/{}", name.api_version, name.kind), namespace.as_deref().unwrap_or_default());
        let (rules, starting) = (Vec::new(), Some(context.startup.list_token()));
        Self {
            context,
            name,
            namespace,
            takes_cluster_scoped,
            rules,
            recorded_revision: None,
            watch: None,
            extent: Extent::Outline,
            dispatcher: None,
            teams: None,
            trouble: None,
            health,
            starting,
        }
    }

    pub async fn run(mut self) {
        let mut rule_sets = self.context.controller.rule_sets.clone();
        rule_sets.mark_changed();
        loop {
            tokio::select! {
                // Rules first: no change may be judged by a rule that has been replaced.
                biased;
                Ok(()) = rule_sets.changed() => {
                    let rule_set = rule_sets.borrow_and_update().clone();
                    self.apply_rule_set(&rule_set);
                }
                () = if_present(self.dispatcher.as_mut().map(|dispatcher| dispatcher.protect(self.recorded_revision))) => {}
                change = if_present(self.watch.as_mut().map(Watch::next)) => match change {
                    Some(change) => self.apply_change(change),
                    None => return,
                },
            }
        }
    }

    fn apply_rule_set(&mut self, rule_set: &RuleSet) {
        let rules: Vec<_> =
            rule_set.rules.iter().filter(|loaded| self.entries(&loaded.rule).next().is_some()).cloned().collect();
        let serves_teams = rule_set.team_kinds.contains(&self.name);
        let selects_alike = selects_alike(&self.rules, &rules) && (self.teams.is_some() || !serves_teams);
        self.recorded_revision =
            rules.iter().all(|loaded| rule_set.has_recorded(&loaded.rule)).then_some(rule_set.revision);
        self.rules = rules;
        let new_teams = || Teams::new(self.context.clone(), self.name.clone(), self.namespace.clone());
        self.teams = serves_teams.then(|| self.teams.take().unwrap_or_else(new_teams));
        self.teams.iter_mut().for_each(|teams| teams.apply_rule_set(rule_set));
        if self.rules.is_empty() && !serves_teams {
            return self.rest();
        }
        if let Some(dispatcher) = &mut self.dispatcher {
            dispatcher.set_rules(self.rules.clone(), selects_alike);
        }
        // No copy of the objects is kept, so judging them anew takes a list.
        if !selects_alike {
            let rules = self.rules.iter().map(|loaded| &loaded.rule);
            let needed = rules.flat_map(|rule| self.entries(rule).map(|(_, entry)| rule.extent_to_watch(entry)));
            // Whatever a team writes later, the watch stays as it is.
            self.extent = needed.chain(serves_teams.then_some(Extent::Metadata)).max().unwrap_or_default();
            let query = Query::to_extent(self.namespace.as_deref(), self.extent);
            self.watch = Some(Watch::start(
                self.context.controller.cluster.clone(),
                self.name.clone(),
                query,
                Some(self.context.resync_interval),
            ));
        }
    }

    fn rest(&mut self) {
        (self.watch, self.dispatcher, self.starting, self.trouble) = (None, None, None, None);
        self.teams.iter_mut().for_each(Teams::stop);
        self.health.clear();
        self.set_resync_error(None);
        self.context.controller.health.set_trouble(self.subject(), None);
    }

    fn apply_change(&mut self, change: Change) {
        self.dispatcher.iter().for_each(|dispatcher| dispatcher.proof().follow(&change));
        match (change, &mut self.dispatcher) {
            (Change::Listing(kind), _) if !kind.namespaced && !self.takes_cluster_scoped => self.rest(),
            (Change::Listing(kind), _) => {
                self.check_scope(&kind);
                let new_dispatcher = || {
                    Dispatcher::new(self.context.clone(), kind.clone(), self.namespace.as_deref(), self.rules.clone())
                };
                self.dispatcher.get_or_insert_with(new_dispatcher).begin_list(kind.clone(), self.extent);
                self.teams.iter_mut().for_each(|teams| teams.begin_list(kind.clone()));
            }
            (Change::Seen(object), Some(dispatcher)) => {
                dispatcher.see(&object);
                if let Some(teams) = &mut self.teams {
                    teams.pass(object, false);
                }
            }
            (Change::Found(object), Some(dispatcher)) => {
                dispatcher.see(&object);
                self.teams.iter_mut().for_each(|teams| teams.look_for_orphans(&object));
            }
            (Change::Gone(object), Some(dispatcher)) => {
                dispatcher.forget(&object);
                if let Some(teams) = &mut self.teams {
                    teams.pass(object, true);
                }
            }
            (Change::Listed, Some(dispatcher)) => {
                dispatcher.end_list();
                self.teams.iter_mut().for_each(Teams::end_list);
                self.starting = None;
                self.set_resync_error(None);
                info!(kind = %self.name, namespace = self.namespace, "listed");
            }
            (Change::Resyncing, Some(dispatcher)) => dispatcher.begin_resync(),
            (Change::Resynced(Ok(())), Some(dispatcher)) => {
                dispatcher.end_list();
                self.teams.iter_mut().for_each(Teams::resync);
                self.set_resync_error(None);
            }
            (Change::Resynced(Err(error)), _) => self.set_resync_error(Some(error)),
            (Change::Following, _) => {
                self.health.set(true);
                self.context.controller.health.set_served(&self.name, true);
                if self.trouble.take().is_some() {
                    info!(kind = %self.name, namespace = self.namespace, "the watch has recovered");
                    self.context.controller.health.set_trouble(self.subject(), None);
                }
            }
            (Change::Trouble(error), _) => self.note_trouble(&error),
            (
                Change::Seen(_)
                | Change::Found(_)
                | Change::Gone(_)
                | Change::Listed
                | Change::Resyncing
                | Change::Resynced(_),
                None,
            ) => {}
        }
    }

    fn note_trouble(&mut self, error: &ApiError) {
        // A missing CRD or permission must not keep the other rules' host from being ready.
        if matches!(error, ApiError::NotServed(_)) || error.is_forbidden() {
            self.starting = None;
        }
        if matches!(error, ApiError::NotServed(_)) {
            self.context.controller.health.set_served(&self.name, false);
        }
        self.dispatcher.iter_mut().for_each(Dispatcher::stop_listing);
        self.health.set(false);
        let rules = self.rule_names();
        let message = format!("cannot watch {}: {error}", self.subject());
        if self.trouble.as_ref().is_none_or(|(snapshot, since)| *snapshot != message || since.elapsed() > REMINDER) {
            warn!(kind = %self.name, namespace = self.namespace, rules = rules.join(","), %error, "cannot watch; trying again");
            self.trouble = Some((message.clone(), Instant::now()));
        }
        self.context.controller.health.set_trouble(self.subject(), Some(Trouble { rules, message }));
    }

    fn set_resync_error(&self, error: Option<ApiError>) {
        let trouble = error.map(|error| {
            warn!(kind = %self.name, namespace = self.namespace, %error, "cannot check the watch against a list");
            let message = format!("cannot check the watch of {} against a list: {error}", self.subject());
            Trouble { rules: self.rule_names(), message }
        });
        self.context.controller.health.set_trouble(format!("resync of {}", self.subject()), trouble);
    }

    fn rule_names(&self) -> Vec<String> {
        let rule_set = self.context.controller.rule_set();
        BTreeSet::from_iter(self.rules_and_classes(&rule_set).map(|rule| rule.name.clone())).into_iter().collect()
    }

    fn rules_and_classes<'a>(&'a self, rule_set: &'a RuleSet) -> impl Iterator<Item = &'a Rule> {
        let classes = rule_set.catalog.classes.all().map(|class| &class.widest);
        self.rules.iter().map(|loaded| &loaded.rule).chain(classes.filter(|rule| self.entries(rule).next().is_some()))
    }

    fn subject(&self) -> String {
        format!("{}{}", self.name, self.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default())
    }

    /// Only discovery can tell that a custom kind has no namespaces.
    fn check_scope(&self, kind: &Kind) {
        let (mut found, rule_set) = (None, self.context.controller.rule_set());
        for rule in
            self.rules_and_classes(&rule_set).filter(|rule| !kind.namespaced && rule.standing != Standing::Orphaned)
        {
            for (index, entry) in self.entries(rule) {
                if let Err(problem) = entry.check_cluster_scoped().and_then(|()| rule.check_without_namespace()) {
                    let problem = match Class::is_label(&rule.name) {
                        true => Problem::new(
                            format!("/spec/kinds/{index}"),
                            format!("{} is cluster-scoped, so it belongs to no team", entry.kind),
                        ),
                        false => problem.under(&format!("/spec/match/{index}")),
                    };
                    let message = rule.origin.locate(&problem).to_string();
                    error!("{message}");
                    found = Some(Trouble { rules: vec![rule.name.clone()], message });
                }
            }
        }
        self.context.controller.health.set_trouble(format!("scope of {}", self.subject()), found);
    }

    fn entries<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = (usize, &'a Match)> {
        let entries = rule.matches.iter().enumerate();
        entries.filter(|(_, entry)| entry.api_version == self.name.api_version && entry.kind == self.name.kind)
    }
}
