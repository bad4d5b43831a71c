//! The Prometheus metrics. Labels are the names of administrators' rules and classes, kinds and fixed words, never
//! anything from an object or a team.

mod census;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

pub use census::{Counted, Tally, counts_by_rule};

use crate::ledger::FailureCause;
use crate::rule::Controls;
use census::{CENSUS, CensusEntry};

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms = Family<Labels<1>, Histogram, fn() -> Histogram>;

const OUTCOMES: [&str; 5] = ["done", "wait", "retry", "stalled", "cancelled"];
const SOURCES: [&str; 2] = ["watch", "live"];
const LET_GO_CAUSES: [&str; 5] = ["skip", "mode", "deadline", "skipWhen", "shared"];
const ATTEMPT_BUCKETS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];
/// The API server keeps a deletion's time in whole seconds.
const DELETION_BUCKETS: [f64; 11] = [1.0, 2.0, 5.0, 15.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 21600.0, 86400.0];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    attempts: Family<Labels<2>, Counter>,
    attempt_time: Histograms,
    deletion_time: Histograms,
    reads: Family<Labels<2>, Counter>,
    let_gos: Family<Labels<2>, Counter>,
    missed: Family<Labels<1>, Counter>,
    held: Family<Labels<2>, Gauge>,
    oldest: Family<Labels<1>, Gauge>,
    orphans: Family<Labels<1>, Gauge>,
    failing: Family<Labels<2>, Gauge>,
    leaks: Family<Labels<1>, Gauge>,
    scans_up: Family<Labels<1>, Gauge>,
    brakes: Family<Labels<1>, Gauge>,
    pauses: Family<Labels<1>, Gauge>,
    reloads: Family<Labels<1>, Counter>,
    load_faults: Gauge,
    watches: Family<Labels<2>, Gauge>,
    requests: Family<Labels<2>, Counter>,
    pub ledger_up: Gauge,
    pub oversized_rules: Gauge,
    pub leader: Gauge,
    registry: Registry,
    rules: Mutex<BTreeSet<String>>,
}

/// A watch's health, exported for as long as it lives.
pub struct WatchHealth(Labels<2>);

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("epilogue");
        let to = &mut registry;
        let info = add(to, "build_info", "The host's version", Family::<Labels<1>, Gauge>::default());
        info.get_or_create(&[("version", env!("CARGO_PKG_VERSION").to_owned())]).set(1);
        let attempt_time = Histograms::new_with_constructor(|| Histogram::new(ATTEMPT_BUCKETS));
        let deletion_time = Histograms::new_with_constructor(|| Histogram::new(DELETION_BUCKETS));
        Self {
            attempts: add(to, "attempts", "Cleanup attempts, by how they ended", Family::default()),
            attempt_time: add(to, "attempt_duration_seconds", "Time of one attempt", attempt_time),
            deletion_time: add(to, "deletion_duration_seconds", "Time from a deletion to its release", deletion_time),
            reads: add(
                to,
                "reads",
                "Reconciles, by whether they began with a live read or with the watch's copy",
                Family::default(),
            ),
            let_gos: add(to, "let_gos", "Objects that the host let go without cleanup", Family::default()),
            missed: add(to, "missed", "Objects whose deletion began without the finalizer", Family::default()),
            held: add(to, "held_objects", "Objects that wait for a cleanup", Family::default()),
            oldest: add(to, "oldest_held_age_seconds", "Time since the oldest held deletion began", Family::default()),
            orphans: add(
                to,
                "orphaned_objects",
                "Objects with a finalizer that no rule would finish",
                Family::default(),
            ),
            failing: add(
                to,
                "failing_objects",
                "Objects that the host cannot match, protect, reconcile, release or annotate",
                Family::default(),
            ),
            leaks: add(to, "leaked_resources", "Ids that no object had at the last scan", Family::default()),
            scans_up: add(to, "leak_scan_up", "Whether the last scan for leaks succeeded", Family::default()),
            brakes: add(to, "brake_tripped", "Whether the rule's brake has tripped", Family::default()),
            pauses: add(to, "rule_paused", "Whether `epilogue pause` has stopped the rule", Family::default()),
            reloads: add(to, "reloads", "Loads of the plugin directory", Family::default()),
            load_faults: add(to, "load_faults", "Faults in the plugin directory as it is now", Gauge::default()),
            watches: add(to, "watch_up", "Whether a kind is being watched", Family::default()),
            requests: add(
                to,
                "api_requests",
                "Requests to the API server; code is none without an answer",
                Family::default(),
            ),
            ledger_up: add(
                to,
                "ledger_up",
                "Whether this host leads, and can read and write the ledger",
                Gauge::default(),
            ),
            oversized_rules: add(to, "oversized_rules", "Rules that the ledger has no room for", Gauge::default()),
            leader: add(to, "leader", "Whether this host is the one that acts", Gauge::default()),
            registry,
            rules: Mutex::default(),
        }
    }

    /// Starts each rule's series at zero, so that a first event shows as an increase, and ends those of other rules.
    pub fn set_rules<'a>(&self, rules: impl Iterator<Item = (&'a str, Controls)>) {
        let mut known = self.rules.lock();
        let before = std::mem::take(&mut *known);
        for (name, controls) in rules.filter(|(name, _)| known.insert((*name).to_owned())) {
            OUTCOMES.iter().for_each(|outcome| drop(self.attempts.get_or_create(&pair(name, "outcome", outcome))));
            LET_GO_CAUSES.iter().for_each(|cause| drop(self.let_gos.get_or_create(&pair(name, "cause", cause))));
            SOURCES.iter().for_each(|source| drop(self.reads.get_or_create(&pair(name, "source", source))));
            drop(self.missed.get_or_create(&rule(name)));
            self.start_failing_at_zero(name);
            self.brakes.get_or_create(&rule(name)).set(controls.braked.into());
            self.pauses.get_or_create(&rule(name)).set(controls.paused.into());
        }
        for name in before.difference(&known) {
            OUTCOMES.iter().for_each(|outcome| _ = self.attempts.remove(&pair(name, "outcome", outcome)));
            LET_GO_CAUSES.iter().for_each(|cause| _ = self.let_gos.remove(&pair(name, "cause", cause)));
            SOURCES.iter().for_each(|source| _ = self.reads.remove(&pair(name, "source", source)));
            FailureCause::ALL.iter().for_each(|cause| _ = self.failing.remove(&pair(name, "cause", cause.label())));
            let name = rule(name);
            _ = (
                self.attempt_time.remove(&name),
                self.deletion_time.remove(&name),
                self.missed.remove(&name),
                self.leaks.remove(&name),
                self.scans_up.remove(&name),
                self.brakes.remove(&name),
                self.pauses.remove(&name),
            );
        }
    }

    /// Replaces the counts, each with its rule and cause.
    pub fn set_failures<'a>(&self, failures: impl Iterator<Item = (&'a str, &'a str, usize)>) {
        // A scrape must not see them cleared.
        let rules = self.rules.lock();
        self.failing.clear();
        rules.iter().for_each(|name| self.start_failing_at_zero(name));
        for (name, cause, count) in failures {
            self.failing.get_or_create(&pair(name, "cause", cause)).set(count.try_into().unwrap_or(i64::MAX));
        }
    }

    pub fn attempt(&self, name: &str, outcome: &str, time: Duration) {
        self.if_in_force(name, || {
            self.attempts.get_or_create(&pair(name, "outcome", outcome)).inc();
            self.attempt_time.get_or_create(&rule(name)).observe(time.as_secs_f64());
        });
    }

    pub fn read(&self, name: &str, is_live: bool) {
        let source = SOURCES[usize::from(is_live)];
        self.if_in_force(name, || _ = self.reads.get_or_create(&pair(name, "source", source)).inc());
    }

    pub fn released(&self, name: &str, deleted_at: Timestamp) {
        let time = Timestamp::now().duration_since(deleted_at).as_secs_f64().max(0.0);
        self.if_in_force(name, || self.deletion_time.get_or_create(&rule(name)).observe(time));
    }

    pub fn let_go(&self, name: &str, cause: &str) {
        self.if_in_force(name, || _ = self.let_gos.get_or_create(&pair(name, "cause", cause)).inc());
    }

    pub fn missed(&self, name: &str) {
        self.if_in_force(name, || _ = self.missed.get_or_create(&rule(name)).inc());
    }

    /// `None` if the rule has no scan yet, and `Some(None)` if its last one failed.
    pub fn set_scan(&self, name: &str, leaks: Option<Option<usize>>) {
        self.if_in_force(name, || {
            for (family, value) in
                [(&self.leaks, leaks.flatten()), (&self.scans_up, leaks.map(|found| found.is_some().into()))]
            {
                match value {
                    Some(value) => _ = family.get_or_create(&rule(name)).set(value.try_into().unwrap_or(i64::MAX)),
                    None => _ = family.remove(&rule(name)),
                }
            }
        });
    }

    pub fn reloaded(&self, faults: usize) {
        for (result, happened) in [("ok", faults == 0), ("faults", faults > 0)] {
            self.reloads.get_or_create(&[("result", result.to_owned())]).inc_by(happened.into());
        }
        self.load_faults.set(faults.try_into().unwrap_or(i64::MAX));
    }

    pub fn request(&self, method: &http::Method, code: Option<http::StatusCode>) {
        let code = code.as_ref().map_or("none", http::StatusCode::as_str);
        self.requests.get_or_create(&[("method", method.to_string()), ("code", code.to_owned())]).inc();
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let rules = self.rules.lock();
        _ = (self.held.clear(), self.oldest.clear(), self.orphans.clear());
        for name in rules.iter() {
            drop(self.held.get_or_create(&pair(name, "state", Tally::CLEANING)));
            drop((self.oldest.get_or_create(&rule(name)), self.orphans.get_or_create(&rule(name))));
        }
        let now = Timestamp::now();
        for CensusEntry { label: name, tally, .. } in CENSUS.lock().values() {
            let Tally::Held { state, deleted_at } = tally else {
                self.orphans.get_or_create(&rule(name)).inc();
                continue;
            };
            self.held.get_or_create(&pair(name, "state", state)).inc();
            let oldest = self.oldest.get_or_create(&rule(name));
            oldest.set(oldest.get().max(deleted_at.map_or(0, |time| now.duration_since(time).as_secs())));
        }
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    fn start_failing_at_zero(&self, name: &str) {
        FailureCause::ALL
            .iter()
            .for_each(|cause| drop(self.failing.get_or_create(&pair(name, "cause", cause.label()))));
    }

    /// An attempt may outlast its rule, and must not bring the rule's series back.
    fn if_in_force(&self, name: &str, record: impl FnOnce()) {
        let rules = self.rules.lock();
        if rules.contains(name) {
            record();
        }
    }
}

impl WatchHealth {
    pub fn new(kind: String, namespace: &str) -> Self {
        Self([("kind", kind), ("watched_namespace", namespace.to_owned())])
    }

    pub fn set(&self, is_up: bool) {
        METRICS.watches.get_or_create(&self.0).set(is_up.into());
    }

    pub fn clear(&self) {
        METRICS.watches.remove(&self.0);
    }
}

impl Drop for WatchHealth {
    fn drop(&mut self) {
        self.clear();
    }
}

fn rule(name: &str) -> Labels<1> {
    [("rule", name.to_owned())]
}

fn pair(name: &str, label: &'static str, value: &str) -> Labels<2> {
    [("rule", name.to_owned()), (label, value.to_owned())]
}
