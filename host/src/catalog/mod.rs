//! From a directory and the cluster's rule objects to an immutable snapshot of rules that are ready to run.

mod binding;
mod bundle;
mod classes;
mod cleaner;
mod definitions;
mod doubt;
mod inventory;
mod listing;
mod loader;
mod notifier;
mod objects;
mod plugins;
mod reload;
mod slot;
mod teams;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use binding::LoadReport;
pub use classes::{Classes, LoadedClass};
pub use cleaner::Cleaner;
pub use doubt::InDoubt;
pub use listing::{Content, Listing, Stamp, is_plugin};
pub use loader::Loader;
pub use objects::{RuleObjects, SharedObjects, served_kind};
pub use reload::Reloader;
pub use teams::{Team, TeamReloader};

use crate::document::{Diagnostic, Parsed};
use crate::reply_budget::ReplyShare;
use crate::rule::ObjectInput;
use crate::rule::{Reserved, Rule, Standing};
use crate::sandbox::CpuShare;

/// The documents of each source of rules, by the source's name.
pub type RuleSources = BTreeMap<String, Parsed>;

/// Names one version of a rule, a catalog or a rule set. No two versions in a process share a number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Revision(u64);

impl Revision {
    pub fn next() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

#[derive(Clone, Default)]
pub struct Catalog {
    pub revision: Revision,
    /// By name. A rule keeps its revision from one catalog to the next unless it or its plugin changed.
    pub rules: BTreeMap<String, Arc<LoadedRule>>,
    pub reserved: Arc<Reserved>,
    pub faults: Vec<Diagnostic>,
    /// The rules whose last edit waits for a plugin.
    pub deferred: BTreeSet<String>,
    pub in_doubt: InDoubt,
    /// The file in which each rule was last seen, which a rename changes though the rule does not.
    pub files: BTreeMap<String, String>,
    pub classes: Arc<Classes>,
    /// The Rules and RuleClasses that it was loaded from.
    pub objects: Arc<SharedObjects>,
    /// By namespace. They change under the same `revision`, and their faults are their own.
    pub teams: BTreeMap<String, Arc<Team>>,
}

impl Catalog {
    /// Why the rule, which the ledger places in `file`, cannot clean up here although nobody has removed it.
    pub fn fault_of(&self, rule: &str, file: Option<&str>) -> Option<&String> {
        match self.rules.get(rule) {
            Some(loaded) if matches!(loaded.rule.standing, Standing::Refused | Standing::Lapsed) => {
                loaded.cleaner.as_ref().err()
            }
            Some(_) => None,
            None => self.in_doubt.about(rule, file),
        }
    }

    /// Whether a plugin has yet to arrive for the first time.
    pub fn is_loading(&self) -> bool {
        self.rules.values().any(|loaded| loaded.rule.standing == Standing::Loading)
            || self.classes.by_name.values().any(LoadedClass::is_loading)
    }

    /// Whether every namespace has been loaded under the classes as they are now.
    pub fn teams_are_current(&self) -> bool {
        self.teams.values().all(|team| Arc::ptr_eq(&team.classes, &self.classes))
    }

    /// The cluster object that defines the rule, if one does.
    pub fn object_of(&self, rule: &str) -> Option<&ObjectInput> {
        self.objects.inputs.get(self.files.get(rule)?).map(Arc::as_ref)
    }

    /// The rules as they were loaded, before the ledger has its say.
    pub fn written(&self) -> Vec<&Rule> {
        self.rules.values().map(|loaded| &loaded.rule).collect()
    }
}

pub struct LoadedRule {
    pub revision: Revision,
    pub rule: Rule,
    /// Without a cleaner, the rule holds its objects and gives this as the reason.
    pub cleaner: Result<Cleaner, String>,
    pub cpu_share: Arc<CpuShare>,
    pub reply_share: ReplyShare,
}

impl LoadedRule {
    pub fn new(rule: Rule, cleaner: Result<Cleaner, String>) -> Arc<Self> {
        Arc::new(Self {
            revision: Revision::next(),
            rule,
            cleaner,
            cpu_share: Arc::default(),
            reply_share: ReplyShare::default(),
        })
    }

    /// A new revision, with the same plugin and config.
    pub fn with_rule(&self, rule: Rule) -> Arc<Self> {
        let (cleaner, cpu_share) = (self.cleaner.clone(), self.cpu_share.clone());
        Arc::new(Self { revision: Revision::next(), rule, cleaner, cpu_share, reply_share: self.reply_share.clone() })
    }

    pub fn plugin_digest(&self) -> Option<&str> {
        self.cleaner.as_ref().ok().map(|cleaner| cleaner.plugin.digest.as_str())
    }
}
