//! Builds each catalog from parsed documents, plugin files and from the catalog before it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::binding::{LoadReport, bind};
use super::definitions::Definitions;
use super::listing::PluginFiles;
use super::plugins::{Plugins, WaitFor};
use super::{Catalog, Classes, InDoubt, LoadedClass, LoadedRule, Revision, RuleSources, SharedObjects, teams};
use crate::document::{Diagnostic, Document, Parsed, Problem};
use crate::ledger::Ledger;
use crate::oci::Puller;
use crate::rule::{self, Class, Rule, RuleObject, Site, order};
use crate::sandbox::{Plugin, Sandbox};

pub struct Loader {
    plugins: Plugins,
    site: Site,
    previous: Arc<Catalog>,
    /// The next [`Catalog::files`].
    files: BTreeMap<String, String>,
    /// The last good version of each class, and where it was last seen.
    classes: BTreeMap<String, Arc<Class>>,
    class_files: BTreeMap<String, String>,
}

/// What the sources define, with the last good version of whatever is in doubt.
struct Written {
    rules: BTreeMap<String, Rule>,
    in_doubt: InDoubt,
    classes_in_doubt: InDoubt,
    namespace_rules: Vec<Document>,
}

impl Loader {
    pub fn new(sandbox: Arc<Sandbox>, bundled_dir: Option<PathBuf>, puller: Puller) -> Self {
        Self {
            plugins: Plugins::new(sandbox, bundled_dir, puller),
            site: Site::default(),
            previous: Arc::default(),
            files: BTreeMap::new(),
            classes: BTreeMap::new(),
            class_files: BTreeMap::new(),
        }
    }

    pub fn for_site(self, site: Site) -> Self {
        Self { site, ..self }
    }

    /// Takes up from an earlier host where each name was defined, and which classes there were.
    pub fn remember(&mut self, ledger: &Ledger) {
        self.files =
            ledger.rules.iter().filter_map(|(name, record)| Some((name.clone(), record.file.clone()?))).collect();
        for (name, record) in &ledger.classes {
            self.classes.extend(record.class(name, &self.site).map(|class| (name.clone(), Arc::new(class))));
            self.class_files.insert(name.clone(), record.file.clone());
        }
    }

    /// For a command. It waits for every plugin, however large, and has the teams' rules among the others.
    ///
    /// `namespace` is for the NamespaceRules that name none. `objects` count as far as the sources do not replace them.
    pub async fn load(
        &mut self,
        sources: &RuleSources,
        files: &PluginFiles,
        namespace: Option<&str>,
        objects: &[Arc<RuleObject>],
    ) -> (Arc<Catalog>, LoadReport) {
        let shared = SharedObjects::beside(sources, objects);
        let (mut catalog, mut report, written) = self.build(sources, shared, files, WaitFor::Everything).await;
        teams::add_to(&mut catalog, &mut report, written, namespace, objects).await;
        (Arc::new(catalog), report)
    }

    /// Ends when a plugin that a load left in the background has arrived or failed. The next load takes it up.
    pub(super) async fn arrival(&mut self) {
        self.plugins.arrival().await;
    }

    /// Every plugin among the files and every bundled one, by name, whether or not a rule uses it.
    pub async fn plugins(&mut self, files: &PluginFiles) -> (BTreeMap<String, Arc<Plugin>>, Vec<Diagnostic>) {
        let bundled = self.plugins.bundled();
        let wanted = bundled.iter().map(String::as_str).collect();
        let faults = self.plugins.refresh(files, wanted, WaitFor::Everything).await;
        (self.plugins.loaded(), faults)
    }

    /// For the host, which loads the teams' rules apart.
    pub(super) async fn reload(
        &mut self,
        sources: &RuleSources,
        objects: SharedObjects,
        files: &PluginFiles,
        wait_for: WaitFor,
    ) -> (Arc<Catalog>, LoadReport) {
        let (mut catalog, mut report, namespace_rules) = self.build(sources, objects, files, wait_for).await;
        let misplaced =
            Problem::new("/kind", "a NamespaceRule works only in the cluster; apply it, and use --cluster-rules");
        report.faults.extend(namespace_rules.iter().map(|document| document.origin.locate(&misplaced)));
        catalog.faults.clone_from(&report.faults);
        self.previous = Arc::new(catalog);
        (self.previous.clone(), report)
    }

    async fn build(
        &mut self,
        sources: &RuleSources,
        objects: SharedObjects,
        files: &PluginFiles,
        wait_for: WaitFor,
    ) -> (Catalog, LoadReport, Vec<Document>) {
        let mut report = LoadReport { faults: objects.faults.clone(), ..LoadReport::default() };
        let Written { rules: written, mut in_doubt, classes_in_doubt, namespace_rules } =
            self.read(sources, &objects, &mut report);
        let of_classes = self.classes.values().filter(|class| !class.is_outline).map(|class| &class.widest);
        let wanted = written.values().chain(of_classes).map(|rule| rule.plugin.as_str()).collect();
        report.faults.extend(self.plugins.refresh(files, wanted, wait_for).await);
        report.awaited = self.plugins.awaited();

        let mut rules = BTreeMap::new();
        for (name, rule) in written {
            let (previous, plugin) = (self.previous.rules.get(&name), self.plugins.get(&rule.plugin));
            rules.insert(name, bind(rule, previous, plugin, &mut report).await);
        }
        self.settle_conflicts(&mut rules, &mut report, &mut in_doubt);
        let rules = link(&rules);
        for loaded in rules.values() {
            let notices = loaded.cleaner.iter().flat_map(|cleaner| &cleaner.notices);
            report.notices.extend(notices.map(|notice| loaded.rule.origin.locate(notice)));
        }
        let classes = self.load_classes(&rules, &objects, &classes_in_doubt, &mut report).await;

        report.removed = self.previous.rules.keys().filter(|name| !rules.contains_key(*name)).cloned().collect();
        let mut reserved = self.previous.reserved.as_ref().clone();
        rules.values().for_each(|loaded| reserved.add(&loaded.rule));
        classes.all().for_each(|class| reserved.add(&class.widest));
        self.files.retain(|name, file| rules.contains_key(name) || in_doubt.about(name, Some(file)).is_some());
        let catalog = Catalog {
            revision: Revision::next(),
            rules,
            reserved: Arc::new(reserved),
            faults: report.faults.clone(),
            deferred: report.deferred.clone(),
            in_doubt,
            files: self.files.clone(),
            classes,
            objects: Arc::new(objects),
            teams: BTreeMap::new(),
        };
        (catalog, report, namespace_rules)
    }

    fn read(&mut self, sources: &RuleSources, objects: &SharedObjects, report: &mut LoadReport) -> Written {
        let (mut rules, mut classes, mut namespace_rules) =
            (Definitions::default(), Definitions::default(), Vec::new());
        for (source, parsed) in sources.iter().chain(&objects.documents()) {
            let mut read = rule::read(parsed, &self.site);
            let is_blank = matches!(parsed, Parsed::Blank);
            if is_blank {
                read.notices.push(Diagnostic::new(source, None, "is empty; to remove a file's rules, delete the file"));
            }
            if let Some(why) =
                read.faults.first().or(read.notices.last().filter(|_| is_blank)).map(Diagnostic::to_string)
            {
                rules.doubt(source, read.refused, &why);
                classes.doubt(source, read.refused_classes, &why);
            }
            report.faults.extend(read.faults);
            report.notices.extend(read.notices);
            read.rules.into_iter().for_each(|rule| rules.add(rule.name.clone(), rule.origin.clone(), rule));
            read.classes
                .into_iter()
                .for_each(|class| classes.add(class.name.clone(), class.widest.origin.clone(), class));
            namespace_rules.extend(read.namespace_rules);
        }
        for (source, why) in &objects.unlisted {
            rules.doubt(source, Vec::new(), why);
            classes.doubt(source, Vec::new(), why);
        }

        let (mut rules, in_doubt) = rules.settle(&mut self.files, &mut report.faults);
        for (name, previous) in &self.previous.rules {
            let file = self.files.get(name).map_or("", String::as_str);
            if !rules.contains_key(name) && in_doubt.about(name, Some(file)).is_some() {
                report.kept.insert(name.clone());
                rules.insert(name.clone(), previous.rule.clone());
            }
        }
        let (classes, classes_in_doubt) = classes.settle(&mut self.class_files, &mut report.faults);
        self.replace_classes(classes, &classes_in_doubt);
        Written { rules, in_doubt, classes_in_doubt, namespace_rules }
    }

    fn replace_classes(&mut self, written: BTreeMap<String, Class>, in_doubt: &InDoubt) {
        self.class_files.retain(|name, file| written.contains_key(name) || in_doubt.about(name, Some(file)).is_some());
        self.classes.retain(|name, _| self.class_files.contains_key(name));
        for (name, class) in written {
            let is_same = |old: &Arc<Class>| {
                !old.is_outline
                    && old.source == class.source
                    && old.widest.origin.place("") == class.widest.origin.place("")
            };
            if !self.classes.get(&name).is_some_and(is_same) {
                self.classes.insert(name, Arc::new(class));
            }
        }
    }

    /// The same as before, unless the teams' rules have to be loaded again.
    async fn load_classes(
        &self,
        rules: &BTreeMap<String, Arc<LoadedRule>>,
        objects: &SharedObjects,
        in_doubt: &InDoubt,
        report: &mut LoadReport,
    ) -> Arc<Classes> {
        let finalizers = rules.values().flat_map(|loaded| loaded.rule.finalizers());
        let taken = finalizers.filter(|name| self.site.instance.team_rule(name, "").is_some()).map(str::to_owned);
        let refused = in_doubt.rules.keys().filter(|name| !self.classes.contains_key(*name)).cloned().collect();
        let mut classes =
            Classes { site: self.site.clone(), refused, taken: taken.collect(), by_name: BTreeMap::new() };
        for (name, class) in &self.classes {
            let (source, plugin) = (&class.widest.origin.file, self.plugins.get(&class.widest.plugin));
            let loaded =
                LoadedClass::new(class.clone(), plugin, in_doubt.about(name, Some(source)), &mut report.faults).await;
            let is_closed = objects.inputs.get(source).is_some_and(|object| object.is_leaving);
            classes.by_name.insert(name.clone(), LoadedClass { is_closed, ..loaded });
        }
        let previous =
            Some(&self.previous.classes).filter(|previous| !classes.by_name.is_empty() && previous.is_like(&classes));
        previous.cloned().unwrap_or_else(|| Arc::new(classes))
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

fn by_name(rules: &BTreeMap<String, Arc<LoadedRule>>) -> order::Rules<'_> {
    rules.iter().map(|(name, loaded)| (name.as_str(), &loaded.rule)).collect()
}

fn link(rules: &BTreeMap<String, Arc<LoadedRule>>) -> BTreeMap<String, Arc<LoadedRule>> {
    let by_name = by_name(rules);
    let link = |loaded: &Arc<LoadedRule>| match order::link(&loaded.rule, &by_name) {
        Cow::Borrowed(_) => loaded.clone(),
        Cow::Owned(rule) => loaded.with_rule(rule),
    };
    rules.iter().map(|(name, loaded)| (name.clone(), link(loaded))).collect()
}
