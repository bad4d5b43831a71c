//! Hands one watch's events to a task for each namespace that has NamespaceRules or their finalizers.
//!
//! The watch never waits for a team. A lane that falls behind, or whose rules change, lists its own namespace.

mod inbox;
mod lane;
mod orphans;

use std::collections::HashMap;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use self::inbox::{Inbox, Mail};
use self::lane::Lane;
use super::WatchContext;
use crate::cluster::{Kind, KindName};
use crate::controller::rule_set::RuleSet;
use crate::object::Object;

pub struct Teams {
    context: Arc<WatchContext>,
    name: KindName,
    /// The watch's own namespace, if it has one.
    only: Option<String>,
    /// Absent until the watch has begun a list, since a lane's list must not be older than that.
    kind: Option<Arc<Kind>>,
    is_listing: bool,
    lanes: HashMap<String, (Arc<Inbox>, AbortOnDropHandle<()>)>,
}

impl Teams {
    pub fn new(context: Arc<WatchContext>, name: KindName, only: Option<String>) -> Self {
        Self { context, name, only, kind: None, is_listing: false, lanes: HashMap::new() }
    }

    pub fn apply_rule_set(&mut self, rule_set: &RuleSet) {
        self.lanes.retain(|_, (inbox, _)| !inbox.is_idle());
        for (namespace, team) in &rule_set.teams {
            if !self.lanes.contains_key(namespace)
                && team.rules.iter().any(|loaded| lane::is_for(&loaded.rule, &self.name))
            {
                self.open(namespace);
            }
        }
    }

    pub fn stop(&mut self) {
        (self.kind, self.lanes) = (None, HashMap::new());
    }

    pub fn begin_list(&mut self, kind: Arc<Kind>) {
        (self.kind, self.is_listing) = (Some(kind).filter(|kind| kind.namespaced), true);
        self.resync();
    }

    pub fn end_list(&mut self) {
        self.is_listing = false;
    }

    pub fn resync(&mut self) {
        self.apply_rule_set(&self.context.controller.rule_set());
        for (inbox, _) in self.lanes.values() {
            self.kind.iter().for_each(|kind| inbox.ask_for_a_list(kind.clone()));
        }
    }

    pub fn pass(&mut self, object: Object, is_gone: bool) {
        match object.namespace().and_then(|namespace| self.lanes.get(namespace)) {
            Some((inbox, _)) if !self.is_listing => {
                inbox.put(if is_gone { Mail::Gone(object) } else { Mail::Seen(object) })
            }
            _ if !is_gone => self.look_for_orphans(&object),
            _ => {}
        }
    }

    pub fn look_for_orphans(&mut self, object: &Object) {
        let namespace = object.namespace().unwrap_or_default();
        if !self.lanes.contains_key(namespace) && self.context.site.instance.team_rules_on(object).next().is_some() {
            self.open(namespace);
        }
    }

    fn open(&mut self, namespace: &str) {
        let Some(kind) = self.kind.clone().filter(|_| self.only.as_deref().is_none_or(|only| only == namespace)) else {
            return;
        };
        let inbox = Arc::new(Inbox::new(kind.clone()));
        let lane = Lane::new(self.context.clone(), kind, namespace.to_owned(), inbox.clone());
        let task = AbortOnDropHandle::new(crate::task::spawn("watch of a team's objects", lane.run()));
        self.lanes.insert(namespace.to_owned(), (inbox, task));
    }
}
