//! Follows one kind in one namespace for that namespace's own rules.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::{Inbox, Mail};
use super::orphans::Orphans;
use crate::catalog::LoadedRule;
use crate::cluster::{ApiError, Depth, Kind, KindName, Listed, Query};
use crate::controller::failures::{Failing, Incident};
use crate::controller::if_present;
use crate::controller::rule_set::RuleSet;
use crate::controller::watch::WatchContext;
use crate::controller::watch::dispatcher::{Dispatcher, selects_alike};
use crate::ledger::FailureCause;
use crate::lifecycle::back_off;
use crate::object::{Extent, Identity, Object};
use crate::rule::{Retry, Rule};

const RETRY: Retry = Retry { min: Duration::from_millis(500), max: Duration::from_secs(30) };

pub struct Lane {
    context: Arc<WatchContext>,
    kind: Arc<Kind>,
    namespace: String,
    inbox: Arc<Inbox>,
    rule_set: Arc<RuleSet>,
    rules: Vec<Arc<LoadedRule>>,
    orphans: Orphans,
    dispatcher: Dispatcher,
    /// Events wait meanwhile.
    fetch: Option<Fetch>,
    /// That of the last list, which has shown all older events.
    listed_version: u128,
    failures: u32,
    failing: Vec<Failing>,
}

enum Fetch {
    List {
        objects: mpsc::Receiver<Listed>,
        _task: AbortOnDropHandle<()>,
    },
    /// The shared watch has only the metadata.
    Object(BoxFuture<'static, Result<Option<Object>, ApiError>>),
}

pub fn is_for(rule: &Rule, kind: &KindName) -> bool {
    rule.matches.iter().any(|entry| entry.api_version == kind.api_version && entry.kind == kind.kind)
}

impl Lane {
    pub fn new(context: Arc<WatchContext>, kind: Arc<Kind>, namespace: String, inbox: Arc<Inbox>) -> Self {
        let (dispatcher, rule_set) = (Dispatcher::for_team(context.clone(), kind.clone()), Arc::default());
        let (rules, orphans, fetch, listed_version, failures, failing) = Default::default();
        Self {
            context,
            kind,
            namespace,
            inbox,
            rule_set,
            rules,
            orphans,
            dispatcher,
            fetch,
            listed_version,
            failures,
            failing,
        }
    }

    pub async fn run(mut self) {
        let mut rule_sets = self.context.controller.rule_sets.clone();
        rule_sets.mark_changed();
        loop {
            let is_free = self.fetch.is_none();
            tokio::select! {
                biased;
                Ok(()) = rule_sets.changed() => {
                    let rule_set = rule_sets.borrow_and_update().clone();
                    self.apply_rule_set(rule_set);
                }
                // A rule that the ledger has no claim for adds nothing anyway.
                () = self.dispatcher.protect(Some(self.rule_set.revision)) => {}
                fetched = if_present(self.fetch.as_mut().map(Fetch::next)) => self.take_fetched(fetched),
                mail = self.inbox.next(), if is_free => self.take_mail(mail),
            }
            self.inbox.set_has_no_work(
                self.fetch.is_none() && self.rules.is_empty() && self.orphans.rules().next().is_none(),
            );
            // One object can be much work, under many rules.
            tokio::task::yield_now().await;
        }
    }

    fn apply_rule_set(&mut self, rule_set: Arc<RuleSet>) {
        let own =
            |rule_set: &RuleSet| (rule_set.teams.get(&self.namespace).map(Arc::as_ptr), rule_set.catalog.revision);
        let is_news = own(&self.rule_set) != own(&rule_set);
        self.rule_set = rule_set;
        if !is_news {
            return;
        }
        let before = self.all_rules();
        let rules =
            self.rule_set.of_team(&self.namespace).iter().filter(|loaded| is_for(&loaded.rule, &self.kind.name));
        self.rules = rules.cloned().collect();
        self.orphans.apply_rule_set(&self.rule_set, &self.context.site.instance);
        let selects_alike = selects_alike(&before, &self.all_rules());
        self.dispatcher.set_rules(self.all_rules(), selects_alike);
        if !selects_alike {
            self.fetch = None;
            self.inbox.ask_for_a_list(self.kind.clone());
        }
    }

    fn all_rules(&self) -> Vec<Arc<LoadedRule>> {
        self.rules.iter().cloned().chain(self.orphans.rules()).collect()
    }

    fn depth(&self) -> Depth {
        let reads_little = |rule: &Rule| {
            let mut entries = rule.matches.iter().filter(|entry| entry.kind == self.kind.name.kind);
            entries.all(|entry| rule.reads_only_metadata(entry))
        };
        if self.rules.iter().all(|loaded| reads_little(&loaded.rule)) { Depth::Metadata } else { Depth::Full }
    }

    fn take_mail(&mut self, mail: Mail) {
        match mail {
            Mail::List(kind) => {
                self.kind = kind;
                self.list(Duration::ZERO);
            }
            Mail::Gone(object) => self.dispatcher.forget(&object),
            Mail::Seen(object)
                if object.resource_version().parse().is_ok_and(|version: u128| version <= self.listed_version) => {}
            Mail::Seen(object) if self.depth() == Depth::Metadata => self.see(&object),
            Mail::Seen(object) => {
                let (cluster, kind, target) =
                    (self.context.controller.cluster.clone(), self.kind.clone(), object.identity());
                let read =
                    async move { Ok(cluster.read(&kind, &target).await?.filter(|live| live.uid() == target.uid)) };
                self.fetch = Some(Fetch::Object(read.boxed()));
            }
        }
    }

    fn list(&mut self, delay: Duration) {
        self.dispatcher.begin_list(self.kind.clone(), Extent::Outline);
        self.orphans.begin_list();
        let (context, kind, query) =
            (self.context.clone(), self.kind.clone(), Query::new(Some(&self.namespace), self.depth()));
        let (sender, objects) = mpsc::channel(1);
        let task = crate::task::spawn("list of a team's objects", async move {
            tokio::time::sleep(delay).await;
            context.controller.cluster.list_into(&kind, &query, &context.team_lists, sender).await;
        });
        self.fetch = Some(Fetch::List { objects, _task: AbortOnDropHandle::new(task) });
    }

    fn take_fetched(&mut self, fetched: Result<Option<Listed>, ApiError>) {
        self.fetch.take_if(|fetch| matches!(fetch, Fetch::Object(_)));
        match fetched {
            Ok(None) => {}
            Ok(Some(Listed::Object(object))) => self.see(&object),
            Ok(Some(Listed::End(Ok(version)))) => {
                (self.fetch, self.listed_version) = (None, version.parse().unwrap_or_default());
                (self.failures, self.failing) = (0, Vec::new());
                self.dispatcher.end_list();
                self.orphans.end_list();
                self.dispatcher.set_rules(self.all_rules(), true);
            }
            Ok(Some(Listed::End(Err(error)))) | Err(error) => self.fail(&error),
        }
    }

    fn see(&mut self, object: &Object) {
        for orphan in self.orphans.see(object, &self.rule_set, &self.context.site.instance) {
            self.dispatcher.add_rule(orphan);
        }
        self.dispatcher.see(object);
    }

    fn fail(&mut self, error: &ApiError) {
        let target = &Identity { namespace: None, name: self.namespace.clone(), uid: String::new() };
        let (error, mut earlier) =
            (&format!("cannot read its {}: {error}", self.kind.plural), std::mem::take(&mut self.failing).into_iter());
        for loaded in &self.rules {
            let incident = Incident {
                rule: &loaded.rule.name,
                cause: FailureCause::Protect,
                kind: "Namespace",
                target,
                error,
                status: None,
            };
            self.failing.push(self.context.controller.failures.note(earlier.next(), &incident));
        }
        self.list(back_off(RETRY, self.failures, fastrand::u64(..)));
        self.failures += 1;
    }
}

impl Fetch {
    /// Cancel-safe. `None` for an object that has gone.
    async fn next(&mut self) -> Result<Option<Listed>, ApiError> {
        match self {
            Self::List { objects, .. } => {
                objects.recv().await.map(Some).ok_or(ApiError::Unreachable("the list broke off".to_owned()))
            }
            Self::Object(read) => Ok(read.await?.map(Listed::Object)),
        }
    }
}
