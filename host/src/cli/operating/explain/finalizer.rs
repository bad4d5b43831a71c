//! What one finalizer is for, and what it waits for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cli::operating::entry::Held;
use crate::cli::operating::foreign::{self, Blockers};
use crate::cli::operating::installation::Installation;
use crate::cli::operating::secrets;
use crate::cluster::Cluster;
use crate::lifecycle::{Forecast, Status, Step};
use crate::object::Object;
use crate::rule::{ObjectStatus, Rule, names};
use crate::{resources, text};

#[derive(Serialize)]
pub struct Finalizer {
    pub name: String,
    /// Ours, if it is.
    pub rule: Option<String>,
    pub explanation: String,
    pub held: Option<Held>,
    #[serde(flatten)]
    pub forecast: Forecast,
    #[serde(flatten)]
    pub blockers: Blockers,
}

impl Finalizer {
    fn new(name: &str, explanation: &str) -> Self {
        let (name, explanation) = (name.to_owned(), explanation.to_owned());
        Self { name, rule: None, explanation, held: None, forecast: Forecast::default(), blockers: Blockers::default() }
    }
}

pub async fn ours(name: &str, object: &Object, rule: &Rule, step: &Step, installation: &Installation) -> Finalizer {
    let held = Held::of(object, rule, step, &installation.ledger);
    let explanation = match (&held, step) {
        (Some(held), _) => progress(held),
        (None, Step::Report(notice)) => notice.message(rule),
        (None, Step::Unprotect) => "it is about to come off, with no cleanup".to_owned(),
        (None, _) if rule.resource.is_some() || rule.skip_when.is_some() => {
            format!("when the object is deleted, the plugin {} cleans up first, as far as these allow", rule.plugin)
        }
        (None, _) => format!("when the object is deleted, the plugin {} cleans up first", rule.plugin),
    };
    let mut blockers = Blockers::default();
    let forecast = resources::forecast(&installation.cluster, rule, object).await.unwrap_or_else(|why| {
        blockers.gaps.push(why);
        Forecast::new(object, rule)
    });
    Finalizer { name: name.to_owned(), rule: Some(rule.name.clone()), explanation, held, forecast, blockers }
}

pub async fn credential(name: &str, secret: &Object, installation: Option<&Installation>) -> Finalizer {
    let rules = installation.map(|installation| secrets::rules_of(installation, secret)).unwrap_or_default();
    let explanation = match installation {
        Some(_) if rules.is_empty() => {
            "no rule uses Secrets here, so the host leaves it; `epilogue release` takes it off"
        }
        _ => "the host keeps this Secret while objects in its namespace need it to log in for their cleanup",
    };
    let blockers = match installation {
        Some(installation) => secrets::users(installation, secret).await,
        None => Blockers::default(),
    };
    let rule = (!rules.is_empty()).then(|| rules.join(", "));
    Finalizer { rule, blockers, ..Finalizer::new(name, explanation) }
}

/// On a Rule, a RuleClass or a NamespaceRule.
pub fn in_use(name: &str, object: &Object, installation: Option<&Installation>) -> Finalizer {
    let status = ObjectStatus::deserialize(&object.json()["status"]).unwrap_or_default();
    let explanation = match status.ready().filter(|ready| ready.reason == "Deleting") {
        _ if installation.is_some_and(|found| !found.has_live_host() || !found.ledger.host_reads_cluster_rules()) => {
            "no host with --cluster-rules is running; start one, or take it off with `epilogue release`"
        }
        Some(ready) => &ready.message,
        None => "the host keeps a rule until its pending cleanups are done, and a class until its rules are gone",
    };
    Finalizer::new(name, explanation)
}

pub async fn someone_elses(name: &str, object: &Object, cluster: &Cluster) -> Finalizer {
    let unknown = Finalizer::new(name, "");
    if let Some((_, rule)) = name.split_once('/').filter(|_| names::is_ours(name)) {
        let held =
            Status::read_at(object, &format!("status.{name}")).map(|status| Held::reported(object, rule, status));
        let silent = || {
            "it is Epilogue's, but no rule of this instance covers it and it has no status; see --instance".to_owned()
        };
        return Finalizer {
            rule: Some(rule.to_owned()),
            explanation: held.as_ref().map_or_else(silent, progress),
            held,
            ..unknown
        };
    }
    let blockers =
        if object.is_deleting() { foreign::blockers(cluster, object, name).await } else { Blockers::default() };
    Finalizer { explanation: foreign::purpose(object, name), blockers, ..unknown }
}

fn progress(held: &Held) -> String {
    let attempts = match held.attempts {
        0 => String::new(),
        1 => " after 1 attempt".to_owned(),
        count => format!(" after {count} attempts"),
    };
    let wait = held.next_try.and_then(|time| time.duration_since(Timestamp::now()).try_into().ok());
    let next_try = wait.map(|wait| format!(", next in {}", text::span(wait))).unwrap_or_default();
    format!("{}{attempts}{next_try}: {}", held.state, held.reason)
}
