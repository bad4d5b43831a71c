//! The classes, each with its plugin: all that the loading of a team's rules depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Cleaner;
use super::plugins::Unavailable;
use crate::document::{Diagnostic, Problem};
use crate::rule::{Class, Site};
use crate::sandbox::Plugin;

#[derive(Default)]
pub struct Classes {
    pub site: Site,
    pub by_name: BTreeMap<String, LoadedClass>,
    /// The names of those that are written, and have never loaded.
    pub refused: BTreeSet<String>,
    /// The finalizers in the teams' domain that administrators' rules use.
    pub taken: BTreeSet<String>,
}

pub struct LoadedClass {
    pub class: Arc<Class>,
    /// As its rules get it. An error has nothing of the class's text in it.
    pub(super) plugin: Result<Arc<Plugin>, Unavailable>,
    /// For administrators, why its rules cannot clean up.
    pub fault: Option<String>,
    /// It is being deleted, and takes no new rules.
    pub is_closed: bool,
}

impl Classes {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let is_like = |(ours, theirs): (&LoadedClass, &LoadedClass)| {
            Arc::ptr_eq(&ours.class, &theirs.class)
                && (ours.plugin_digest(), &ours.fault, ours.is_closed)
                    == (theirs.plugin_digest(), &theirs.fault, theirs.is_closed)
        };
        (&self.taken, &self.refused) == (&other.taken, &other.refused)
            && self.by_name.len() == other.by_name.len()
            && self.by_name.values().zip(other.by_name.values()).all(is_like)
    }

    pub fn all(&self) -> impl Iterator<Item = &Class> {
        self.by_name.values().map(|loaded| &*loaded.class)
    }
}

impl LoadedClass {
    /// A class that parses takes effect even if it cannot run, since the edit may be meant to take a grant away.
    pub(super) async fn new(
        class: Arc<Class>,
        plugin: Result<Arc<Plugin>, Unavailable>,
        doubt: Option<&String>,
        faults: &mut Vec<Diagnostic>,
    ) -> Self {
        let problems = match &plugin {
            _ if class.is_outline => Vec::new(),
            Ok(plugin) => Cleaner::check_class(&class, plugin.clone()).await,
            Err(Unavailable::Awaited) => Vec::new(),
            Err(Unavailable::Missing(why) | Unavailable::Broken(why)) => vec![Problem::new("/spec/plugin", why)],
        };
        let found: Vec<_> = problems.iter().map(|problem| class.widest.origin.locate(problem)).collect();
        let fault = found.first().map(ToString::to_string).or(doubt.filter(|_| class.is_outline).cloned());
        faults.extend(found);
        let for_teams = format!("class {} cannot run; `epilogue status` tells an administrator why", class.name);
        let plugin = if fault.is_some() { Err(Unavailable::Broken(for_teams)) } else { plugin };
        Self { class, plugin, fault, is_closed: false }
    }

    pub fn plugin_digest(&self) -> Option<&str> {
        self.plugin.as_ref().ok().map(|plugin| plugin.digest.as_str())
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.plugin, Err(Unavailable::Awaited))
    }
}
