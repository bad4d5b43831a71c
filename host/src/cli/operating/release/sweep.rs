//! Takes finalizers off, round after round, until a fresh list shows none.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use serde::Serialize;

use super::newcomers::Newcomers;
use crate::audit::{AuditLog, Decision, Line};
use crate::catalog::served_kind;
use crate::cli::operating::entry::Reference;
use crate::cli::operating::installation::Installation;
use crate::cli::operating::{listing, secrets, strays};
use crate::cli::output::progress;
use crate::cluster::{FinalizerPatch, Kind, LetGo, ReleaseError};
use crate::lifecycle::{Hold, Step};
use crate::object::{Identity, Object};
use crate::rule::RuleKind;
use crate::rule::{Rule, Standing, names};
use crate::text;

const AT_ONCE: usize = 16;
const PAUSE: Duration = Duration::from_secs(1);
/// How often one object may fail, or get its finalizer back, before the sweep gives up on it.
const TRIES: u32 = 5;
/// Something that creates objects with the finalizer could keep a sweep going for ever.
const ROUNDS: u32 = 50;

pub enum Target {
    /// `None` is the whole cluster.
    Namespace(Option<String>),
    Object(Arc<Kind>, Identity),
}

pub struct Selection {
    pub rule: Option<String>,
    /// Leave the finalizers of `add: false` rules, which are someone else's.
    pub spares_theirs: bool,
    pub only_deleting: bool,
    pub only_orphans: bool,
}

#[derive(Serialize)]
pub struct Release {
    #[serde(flatten)]
    pub object: Reference,
    pub rules: Vec<String>,
    pub finalizers: Vec<String>,
    #[serde(skip)]
    pub is_added: bool,
}

struct Job {
    kind: Arc<Kind>,
    patch: FinalizerPatch,
    release: Release,
    /// The host could still finish a cleanup for it.
    is_pending: bool,
    /// For the audit log, if there is one.
    lines: Vec<Line>,
}

impl Job {
    fn uid(&self) -> &String {
        &self.patch.target.uid
    }
}

pub struct Sweep<'a> {
    installation: &'a Installation,
    target: Target,
    selection: Selection,
    /// By UID, so that a later round does not record one again.
    let_gos: Mutex<HashMap<String, LetGo>>,
    audit_log: Option<AuditLog>,
    /// The UIDs that have their lines, each with the rules of those.
    audited: Mutex<HashSet<(String, Vec<String>)>>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        installation: &'a Installation,
        target: Target,
        selection: Selection,
        audit_log: Option<AuditLog>,
    ) -> Self {
        Self { installation, target, selection, let_gos: Mutex::default(), audit_log, audited: Mutex::default() }
    }

    /// Returns the objects, and the errors.
    pub async fn preview(&self) -> (Vec<Release>, Vec<String>) {
        let (jobs, errors) = self.find().await;
        (jobs.into_iter().map(|job| job.release).collect(), errors)
    }

    /// Returns what it released, and the errors.
    pub async fn run(&self, wait: Duration) -> (Vec<Release>, Vec<String>) {
        let (patient_until, user) = (Instant::now() + wait, self.installation.cluster.user().await);
        let (mut released, mut first_seen) = (Vec::new(), None);
        let (mut tries, mut rounds, mut announced) = (HashMap::<String, (u32, String)>::new(), 0, 0);
        loop {
            let (mut jobs, unlisted) = self.find().await;
            // The rule stays active, so deletions that begin later get their cleanup as usual.
            if self.selection.only_deleting {
                let first: &HashSet<_> =
                    first_seen.get_or_insert_with(|| jobs.iter().map(|job| job.uid().clone()).collect());
                jobs.retain(|job| first.contains(job.uid()));
            }
            let hopeless = jobs.extract_if(.., |job| tries.get(job.uid()).is_some_and(|(tries, _)| *tries >= TRIES));
            let given_up =
                hopeless.map(|job| format!("{}: {}", job.release.object.arguments(), tries[job.uid()].1)).collect();
            // Live objects keep their finalizers meanwhile, since they too may be deleted.
            let pending = jobs.iter().filter(|job| job.is_pending).count();
            if pending > 0 && Instant::now() < patient_until {
                if std::mem::replace(&mut announced, pending) != pending {
                    eprintln!("Waiting for the cleanup of {}.", text::count(pending, "object"));
                }
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            rounds += 1;
            if jobs.is_empty() || rounds > ROUNDS {
                let endless = (!jobs.is_empty())
                    .then(|| "objects keep appearing with the finalizer; stop whatever adds it".to_owned());
                return (released, [given_up, unlisted, endless.into_iter().collect()].concat());
            }

            let bar = progress("{bar:30} {human_pos}/{human_len} released, {eta} left", Some(jobs.len()));
            let results = futures::stream::iter(jobs)
                .map(async |job| (self.carry_out(&job, &user).await, job))
                .buffer_unordered(AT_ONCE);
            let mut has_failed = false;
            for (result, job) in results.inspect(|_| bar.inc(1)).collect::<Vec<_>>().await {
                let (tries, why) = tries.entry(job.uid().clone()).or_default();
                *tries += 1;
                *why = result.clone().err().unwrap_or_else(|| "something keeps putting the finalizer back".to_owned());
                has_failed |= result.is_err();
                released.extend(result.is_ok_and(|was_there| was_there).then_some(job.release));
            }
            bar.finish_and_clear();
            if has_failed {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// False if the object had gone.
    async fn carry_out(&self, Job { kind, patch, release, lines, .. }: &Job, user: &str) -> Result<bool, String> {
        let (cluster, target) = (&self.installation.cluster, &patch.target);
        let new = || LetGo::new(release.rules.join(", "), format!("{user} ran `epilogue release`"));
        let earlier = self.let_gos.lock().remove(&target.uid);
        let mut let_go = release.object.deleted_at.map(|_| earlier.unwrap_or_else(new));
        let audit = async {
            let key = (target.uid.clone(), release.rules.clone());
            let Some(log) = self.audit_log.as_ref().filter(|_| !self.audited.lock().contains(&key)) else {
                return Ok(());
            };
            log.write(&lines.iter().map(|line| line.clone().by(user).restamped()).collect::<Vec<_>>()).await?;
            self.audited.lock().insert(key);
            Ok(())
        };
        let released = cluster.release(kind, patch, let_go.as_mut(), audit).await;
        self.let_gos.lock().extend(let_go.map(|let_go| (target.uid.clone(), let_go)));
        released.map(|reply| reply.is_some()).map_err(|error| match error {
            ReleaseError::Record(error) => {
                format!("cannot record the let-go as an Event in {}: {error}", cluster.host_namespace())
            }
            ReleaseError::Audit(why) => why,
            ReleaseError::Patch(error) => format!("cannot remove the finalizer: {error}"),
        })
    }

    /// Returns why it took jobs away.
    async fn spare_new_rules(&self, jobs: &mut Vec<Job>, namespace: Option<&str>) -> Vec<String> {
        let namespace = namespace.or_else(|| Some(names::of_team(self.selection.rule.as_ref()?)?.0));
        let newcomers = match Newcomers::since(self.installation, namespace).await {
            Ok(newcomers) => newcomers,
            Err(error) => {
                jobs.clear();
                return vec![format!("cannot tell whether the orphans are still orphans: {error:#}")];
            }
        };
        let spared = BTreeSet::from_iter(jobs.iter().filter_map(|job| newcomers.robbed_by(&job.patch)));
        jobs.retain(|job| newcomers.robbed_by(&job.patch).is_none());
        let why = |rule| format!("rule {rule} was added or changed meanwhile, so its finalizer stays; run this again");
        spared.into_iter().map(why).collect()
    }

    async fn find(&self) -> (Vec<Job>, Vec<String>) {
        let Installation { cluster, rules, .. } = self.installation;
        let mut jobs = Vec::new();
        let errors = match &self.target {
            Target::Namespace(namespace) => {
                // A stray finalizer can be on any kind, and can name a rule that the ledger does not know.
                let is_unknown =
                    self.selection.rule.as_ref().is_some_and(|name| self.installation.rules_called(name).is_err());
                let listed: Vec<_> = rules.iter().filter(|rule| is_unknown || self.is_named(rule)).collect();
                let see =
                    |kind: &Arc<Kind>, object: &Object, rules: &[&Rule]| jobs.extend(self.job(kind, object, rules));
                let mut unlisted = strays::visit(self.installation, &listed, namespace.as_deref(), see).await.unlisted;
                if self.includes_shared() {
                    let (kept, errors) = secrets::kept(self.installation, namespace.as_deref()).await;
                    jobs.extend(kept.iter().filter_map(|secret| self.secret_job(secret)));
                    unlisted.extend(errors);
                }
                if self.includes_shared() {
                    let kinds = if namespace.is_some() { &[RuleKind::NamespaceRule][..] } else { &RuleKind::ALL };
                    let see = |kind, object| jobs.extend(self.rule_object_job(kind, &object));
                    unlisted.extend(self.installation.visit_rule_objects(kinds, namespace.as_deref(), see).await.err());
                }
                if self.selection.only_orphans && !jobs.is_empty() {
                    unlisted.extend(self.spare_new_rules(&mut jobs, namespace.as_deref()).await);
                }
                unlisted
            }
            Target::Object(kind, identity) => {
                let read = async {
                    let object = cluster
                        .read(kind, identity)
                        .await
                        .map_err(|error| format!("cannot read the object: {error}"))?;
                    if let Some(object) = object.filter(|object| object.uid() == identity.uid) {
                        let strays = strays::rules_for(self.installation, &object).await?;
                        jobs.extend(self.job(kind, &object, &rules.iter().chain(&strays).collect::<Vec<_>>()));
                        let rule_kind =
                            RuleKind::of(object.api_version(), object.kind()).filter(|_| self.includes_shared());
                        jobs.extend(rule_kind.and_then(|kind| self.rule_object_job(kind, &object)));
                        jobs.extend(
                            self.secret_job(&object)
                                .filter(|_| self.includes_shared() && kind.name == Kind::secret().name),
                        );
                    }
                    Ok::<(), String>(())
                };
                read.await.err().into_iter().collect()
            }
        };
        (jobs, errors)
    }

    /// The finalizers on Secrets and rule objects are no one rule's. The host takes them off once they are not needed.
    fn includes_shared(&self) -> bool {
        self.selection.rule.is_none() && !self.selection.only_orphans
    }

    fn secret_job(&self, secret: &Object) -> Option<Job> {
        let finalizers = vec![self.installation.instance.secret_finalizer()];
        let is_chosen = secret.has_finalizer(&finalizers[0]) && (secret.is_deleting() || !self.selection.only_deleting);
        let rules = secrets::rules_of(self.installation, secret);
        is_chosen.then(|| Job {
            kind: Arc::new(Kind::secret()),
            patch: FinalizerPatch::edit(secret, Vec::new(), finalizers.clone()),
            release: Release { object: Reference::to(secret), is_added: !rules.is_empty(), rules, finalizers },
            is_pending: false,
            lines: Vec::new(),
        })
    }

    fn rule_object_job(&self, kind: RuleKind, object: &Object) -> Option<Job> {
        let finalizers = vec![self.installation.instance.rule_object_finalizer()];
        let is_chosen = object.has_finalizer(&finalizers[0]) && (object.is_deleting() || !self.selection.only_deleting);
        is_chosen.then(|| Job {
            kind: Arc::new(served_kind(kind)),
            patch: FinalizerPatch::edit(object, Vec::new(), finalizers.clone()),
            release: Release {
                object: Reference::to(object),
                is_added: true,
                rules: vec![object.name().to_owned()],
                finalizers,
            },
            is_pending: false,
            lines: Vec::new(),
        })
    }

    fn is_named(&self, rule: &Rule) -> bool {
        let Selection { rule: only, spares_theirs, .. } = &self.selection;
        only.as_ref().is_none_or(|name| rule.is_called(name)) && (rule.adds_finalizer || !spares_theirs)
    }

    fn includes(&self, rule: &Rule) -> bool {
        self.is_named(rule) && (rule.standing == Standing::Orphaned || !self.selection.only_orphans)
    }

    fn job(&self, kind: &Arc<Kind>, object: &Object, rules: &[&Rule]) -> Option<Job> {
        if object.finalizers().next().is_none() || (self.selection.only_deleting && !object.is_deleting()) {
            return None;
        }
        let mut steps = listing::steps(object, rules);
        // An orphan rule with nothing to say has handed the finalizer on to a rule, which may not be among those chosen.
        steps.retain(|(rule, step)| {
            self.includes(rule) && rule.holds(object) && (rule.standing != Standing::Orphaned || *step != Step::Nothing)
        });
        let rules: Vec<_> = steps.iter().map(|(rule, _)| *rule).collect();
        let release = Release {
            object: Reference::to(object),
            rules: rules.iter().map(|rule| rule.name.clone()).collect(),
            finalizers: rules.iter().flat_map(|rule| rule.finalizers_on(object)).map(str::to_owned).collect(),
            is_added: rules.iter().any(|rule| rule.is_adding()),
        };
        let is_pending = steps.iter().any(|(_, step)| step.is_owed() && *step != Step::Hold(Hold::Orphaned));
        let line = |rule: &&Rule| {
            let digest = self.installation.plugin_digest(rule);
            Line::new(Decision::LetGo, object, rule, digest, "a person ran `epilogue release`").because("release")
        };
        (!rules.is_empty()).then(|| Job {
            lines: rules.iter().filter(|_| self.audit_log.is_some()).map(line).collect(),
            kind: kind.clone(),
            patch: FinalizerPatch::strip(object, &rules),
            release,
            is_pending,
        })
    }
}
