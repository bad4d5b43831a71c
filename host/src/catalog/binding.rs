//! Joins a rule to its plugin, or keeps its last good version. The same for files, cluster objects and teams.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::plugins::Unavailable;
use super::{Cleaner, LoadedRule};
use crate::document::{Diagnostic, Problem};
use crate::rule::{Rule, Standing};
use crate::sandbox::Plugin;

#[derive(Default, PartialEq)]
pub struct LoadReport {
    pub faults: Vec<Diagnostic>,
    pub notices: Vec<Diagnostic>,
    /// For a command, the faults of the cluster's NamespaceRules.
    pub of_teams: Vec<Diagnostic>,
    /// The rules that run on in their last good version.
    pub kept: BTreeSet<String>,
    /// The rules whose last edit waits for a plugin.
    pub deferred: BTreeSet<String>,
    pub removed: Vec<String>,
    /// The plugins that are still being obtained.
    pub awaited: Vec<String>,
}

pub const LOADING: &str = "its plugin is still loading";

/// If that fails, the last good pair stays, or else the rule only holds.
pub async fn bind(
    mut rule: Rule,
    previous: Option<&Arc<LoadedRule>>,
    plugin: Result<Arc<Plugin>, Unavailable>,
    report: &mut LoadReport,
) -> Arc<LoadedRule> {
    let unchanged = previous.filter(|previous| previous.rule.source == rule.source);

    for after in rule.after.iter_mut().filter(|after| after.rule.is_some()) {
        if let Some(linked) =
            previous.and_then(|previous| previous.rule.after.iter().find(|old| old.rule == after.rule))
        {
            after.clone_from(linked);
        }
    }
    let same_plugin = previous.is_some_and(|previous| previous.rule.plugin == rule.plugin);
    let has_vanished = same_plugin && matches!(plugin, Err(Unavailable::Missing(_)));
    let is_unavailable = plugin.is_err();
    let cleaner = match (plugin, unchanged) {
        (Ok(plugin), Some(unchanged)) if unchanged.plugin_digest() == Some(&plugin.digest) => {
            return unchanged.clone();
        }
        (Ok(plugin), _) => Cleaner::new(&rule, plugin).await,
        (Err(Unavailable::Awaited), _) => {
            report.deferred.extend(unchanged.is_none().then(|| rule.name.clone()));
            return while_awaited(rule, previous);
        }
        (Err(Unavailable::Missing(why) | Unavailable::Broken(why)), _) => Err(vec![Problem::new("/spec/plugin", why)]),
    };
    let cleaner = cleaner.map_err(|problems| {
        let faults: Vec<_> = problems.iter().map(|problem| rule.origin.locate(problem)).collect();
        let first = faults.first().map(Diagnostic::to_string).unwrap_or_default();
        report.faults.extend(faults);
        first
    });
    rule.standing = match (&cleaner, previous) {
        (Ok(_), _) => Standing::Working,
        // Someone who changes the mode may be stopping a cleanup, which a slip elsewhere must not prevent.
        (Err(_), Some(previous)) if previous.cleaner.is_ok() && !has_vanished && previous.rule.mode == rule.mode => {
            report.kept.insert(rule.name);
            return previous.clone();
        }
        (Err(why), Some(previous)) if unchanged.is_some() && previous.cleaner.as_ref().err() == Some(why) => {
            return previous.clone();
        }
        (Err(_), Some(previous)) if same_plugin && has_worked(previous) => Standing::Lapsed,
        // It has protected objects while it waited, and a registry that is down is no fault of the rule's.
        (Err(_), Some(previous)) if same_plugin && is_unavailable && previous.rule.standing == Standing::Loading => {
            Standing::Lapsed
        }
        (Err(_), _) => Standing::Refused,
    };
    LoadedRule::new(rule, cleaner)
}

/// What stands for a rule until its plugin arrives.
fn while_awaited(mut rule: Rule, previous: Option<&Arc<LoadedRule>>) -> Arc<LoadedRule> {
    rule.standing = match previous {
        // A new mode takes effect at once, and never with a plugin that is being replaced.
        Some(previous) if has_worked(previous) && previous.rule.mode == rule.mode => return previous.clone(),
        Some(previous) if has_worked(previous) => Standing::Replacing,
        Some(previous) if previous.rule.standing == Standing::Loading && previous.rule.source == rule.source => {
            return previous.clone();
        }
        _ => Standing::Loading,
    };
    LoadedRule::new(rule, Err(LOADING.to_owned()))
}

fn has_worked(loaded: &LoadedRule) -> bool {
    loaded.rule.standing.has_worked()
}
