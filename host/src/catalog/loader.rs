//! Builds each catalog from parsed documents, plugin files and from the catalog before it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::listing::PluginFiles;
use super::plugins::{Patience, Plugins, Unavailable};
use super::{Catalog, Cleaner, InDoubt, LoadedRule, Revision, RuleSources};
use crate::document::{Diagnostic, Parsed, Problem};
use crate::oci::Puller;
use crate::rule::{self, Rule, Site, Standing, order};
use crate::sandbox::{Plugin, Sandbox};

#[derive(Default, PartialEq)]
pub struct LoadReport {
    pub faults: Vec<Diagnostic>,
    pub notices: Vec<Diagnostic>,
    /// The rules that run on in their last good version.
    pub kept: BTreeSet<String>,
    pub removed: Vec<String>,
    /// The plugins that are still being obtained.
    pub awaited: Vec<String>,
}

pub struct Loader {
    plugins: Plugins,
    site: Site,
    previous: Arc<Catalog>,
    /// The next [`Catalog::files`].
    files: BTreeMap<String, String>,
}

impl Loader {
    pub fn new(sandbox: Arc<Sandbox>, bundled_dir: Option<PathBuf>, puller: Puller) -> Self {
        Self {
            plugins: Plugins::new(sandbox, bundled_dir, puller),
            site: Site::default(),
            previous: Arc::default(),
            files: BTreeMap::new(),
        }
    }

    pub fn for_site(self, site: Site) -> Self {
        Self { site, ..self }
    }

    /// Waits for every plugin, however large.
    pub async fn load(&mut self, sources: &RuleSources, files: &PluginFiles) -> (Arc<Catalog>, LoadReport) {
        self.load_with(sources, files, Patience::Everything).await
    }

    /// Ends when a plugin that a load left in the background has arrived or failed. The next load takes it up.
    pub(super) async fn arrival(&mut self) {
        self.plugins.arrival().await;
    }

    /// Every plugin among the files and every bundled one, by name, whether or not a rule uses it.
    pub async fn plugins(&mut self, files: &PluginFiles) -> (BTreeMap<String, Arc<Plugin>>, Vec<Diagnostic>) {
        let bundled = self.plugins.bundled();
        let wanted = bundled.iter().map(String::as_str).collect();
        let faults = self.plugins.refresh(files, wanted, Patience::Everything).await;
        (self.plugins.loaded(), faults)
    }

    pub(super) async fn load_with(
        &mut self,
        sources: &RuleSources,
        files: &PluginFiles,
        patience: Patience,
    ) -> (Arc<Catalog>, LoadReport) {
        let mut report = LoadReport::default();
        let mut in_doubt = InDoubt::default();
        let written = self.read_rules(sources, &mut report, &mut in_doubt);
        let wanted = written.values().map(|rule| rule.plugin.as_str()).collect();
        report.faults.extend(self.plugins.refresh(files, wanted, patience).await);
        report.awaited = self.plugins.awaited();

        let mut rules = BTreeMap::new();
        for (name, rule) in written {
            rules.insert(name, self.bind(rule, &mut report).await);
        }
        self.settle_conflicts(&mut rules, &mut report, &mut in_doubt);
        let rules = link(&rules);
        for loaded in rules.values() {
            let notices = loaded.cleaner.iter().flat_map(|cleaner| &cleaner.notices);
            report.notices.extend(notices.map(|notice| loaded.rule.origin.locate(notice)));
        }

        report.removed = self.previous.rules.keys().filter(|name| !rules.contains_key(*name)).cloned().collect();

        let mut reserved = self.previous.reserved.as_ref().clone();
        rules.values().for_each(|loaded| reserved.add(&loaded.rule));
        self.files.retain(|name, _| rules.contains_key(name));
        self.previous = Arc::new(Catalog {
            revision: Revision::next(),
            rules,
            reserved: Arc::new(reserved),
            faults: report.faults.clone(),
            in_doubt,
            files: self.files.clone(),
        });
        (self.previous.clone(), report)
    }

    /// Every rule as it is written now, or as it last was if its text is in doubt.
    fn read_rules(
        &mut self,
        sources: &RuleSources,
        report: &mut LoadReport,
        in_doubt: &mut InDoubt,
    ) -> BTreeMap<String, Rule> {
        let mut definitions: BTreeMap<String, Vec<Rule>> = BTreeMap::new();
        for (file_name, parsed) in sources {
            let mut file = rule::read(parsed, &self.site);
            let is_blank = matches!(parsed, Parsed::Blank);
            if is_blank {
                file.notices.push(Diagnostic::new(
                    file_name,
                    None,
                    "is empty; to remove a file's rules, delete the file",
                ));
            }
            if let Some(why) =
                file.faults.first().or(file.notices.last().filter(|_| is_blank)).map(Diagnostic::to_string)
            {
                in_doubt.rules.extend(file.refused.into_iter().map(|name| (name, why.clone())));
                in_doubt.files.insert(file_name.clone(), why);
            }
            report.faults.extend(file.faults);
            report.notices.extend(file.notices);
            file.rules.into_iter().for_each(|rule| definitions.entry(rule.name.clone()).or_default().push(rule));
        }

        let mut rules = BTreeMap::new();
        for (name, mut definitions) in definitions {
            if let [first, others @ ..] = definitions.as_slice()
                && !others.is_empty()
            {
                let message = format!("{name} is already defined at {}", first.origin.place("/metadata/name"));
                report
                    .faults
                    .extend(others.iter().map(|other| other.origin.locate(&Problem::new("/metadata/name", &message))));
                in_doubt.rules.insert(name, message);
            } else if let Some(rule) = definitions.pop() {
                self.files.insert(name.clone(), rule.origin.file.clone());
                rules.insert(name, rule);
            }
        }
        for (name, previous) in &self.previous.rules {
            let file = self.files.get(name).map_or("", String::as_str);
            if !rules.contains_key(name) && in_doubt.about(name, Some(file)).is_some() {
                report.kept.insert(name.clone());
                rules.insert(name.clone(), previous.rule.clone());
            }
        }
        rules
    }

    /// Joins a rule to its plugin. If that fails, the last good pair stays, or else the rule only holds.
    async fn bind(&self, mut rule: Rule, report: &mut LoadReport) -> Arc<LoadedRule> {
        let previous = self.previous.rules.get(&rule.name);
        let unchanged = previous.filter(|previous| previous.rule.source == rule.source);
        let plugin = self.plugins.get(&rule.plugin);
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
            (Err(Unavailable::Awaited), _) => return while_awaited(rule, previous),
            (Err(Unavailable::Missing(why) | Unavailable::Broken(why)), _) => {
                Err(vec![Problem::new("/spec/plugin", why)])
            }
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
            (Err(_), Some(previous))
                if previous.cleaner.is_ok() && !has_vanished && previous.rule.mode == rule.mode =>
            {
                report.kept.insert(rule.name);
                return previous.clone();
            }
            (Err(why), Some(previous)) if unchanged.is_some() && previous.cleaner.as_ref().err() == Some(why) => {
                return previous.clone();
            }
            (Err(_), Some(previous)) if same_plugin && has_worked(previous) => Standing::Lapsed,
            // It has protected objects while it waited, and a registry that is down is no fault of the rule's.
            (Err(_), Some(previous))
                if same_plugin && is_unavailable && previous.rule.standing == Standing::Loading =>
            {
                Standing::Lapsed
            }
            (Err(_), _) => Standing::Refused,
        };
        LoadedRule::new(rule, cleaner)
    }

    /// Of rules that are in conflict, whichever changed goes back to what it was.
    fn settle_conflicts(
        &self,
        rules: &mut BTreeMap<String, Arc<LoadedRule>>,
        report: &mut LoadReport,
        in_doubt: &mut InDoubt,
    ) {
        // Each round leaves fewer changed rules, so this ends.
        loop {
            let by_name = by_name(rules);
            let running = |rule: &Rule| self.previous.rules.get(&rule.name).map(|running| &running.rule);
            let changed =
                by_name.values().filter(|rule| running(rule).is_none_or(|running| running.source != rule.source));
            let mut refused = Vec::new();
            for (rule, problem) in
                changed.filter_map(|rule| Some((rule, order::conflict(rule, &by_name, running(rule))?)))
            {
                report.faults.push(rule.origin.locate(&problem));
                in_doubt.rules.insert(rule.name.clone(), rule.origin.locate(&problem).to_string());
                refused.push(rule.name.clone());
            }
            if refused.is_empty() {
                // What is left are rules that wait for one that has gone. They run on, and would not load after a restart.
                let dangling = by_name
                    .values()
                    .filter_map(|rule| Some(rule.origin.locate(&order::conflict(rule, &by_name, None)?)));
                return report.faults.extend(dangling);
            }
            for name in refused {
                rules.remove(&name);
                if let Some(previous) = self.previous.rules.get(&name) {
                    report.kept.insert(name.clone());
                    rules.insert(name, previous.clone());
                }
            }
        }
    }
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
    LoadedRule::new(rule, Err("its plugin is still loading".to_owned()))
}

fn has_worked(loaded: &LoadedRule) -> bool {
    loaded.rule.standing.has_worked()
}

fn by_name(rules: &BTreeMap<String, Arc<LoadedRule>>) -> order::Rules<'_> {
    rules.iter().map(|(name, loaded)| (name.as_str(), &loaded.rule)).collect()
}

fn link(rules: &BTreeMap<String, Arc<LoadedRule>>) -> BTreeMap<String, Arc<LoadedRule>> {
    let by_name = by_name(rules);
    let link = |loaded: &Arc<LoadedRule>| match order::link(&loaded.rule, &by_name) {
        after if after == loaded.rule.after => loaded.clone(),
        after => loaded.with_rule(Rule { after, ..loaded.rule.clone() }),
    };
    rules.iter().map(|(name, loaded)| (name.clone(), link(loaded))).collect()
}
