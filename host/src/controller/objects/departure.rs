//! What a rule object that is being deleted has to wait for.

use super::survey::{Facts, Subject};
use crate::cluster::{ApiError, Cluster, Depth, ExistenceCheck, Kind, KindName};
use crate::controller::in_flight::InFlight;
use crate::object::{Identity, Object};
use crate::rule::{Bounds, Counts, Mode, Rule};
use crate::text;

pub enum Departure {
    /// It needs no request to tell.
    Known(Option<String>),
    OfRule {
        /// Between them, they hold each object that counts.
        holders: Vec<Rule>,
        /// It does not load, so the host may have no right to the kinds.
        is_guess: bool,
        /// They hold its orphans, which count only if it waits for every object.
        stand_ins: Vec<Rule>,
        namespace: Option<String>,
        mode: Mode,
        counts: Counts,
    },
}

impl Departure {
    /// `None` while that cannot be told yet.
    pub fn of(facts: &Facts<'_>) -> Option<Self> {
        let namespace = facts.input.identity.namespace.clone();
        let (holders, is_guess) = match &facts.subject {
            Subject::Class { rules, .. } => {
                let in_use = (*rules > 0)
                    .then(|| format!("it waits for {} of this class to go", text::count(*rules, "NamespaceRule")));
                return Some(Self::Known(facts.survey.blind_spot().or(in_use)));
            }
            Subject::Rule(Some(loaded)) => (vec![loaded.rule.clone()], !loaded.rule.standing.has_worked()),
            Subject::Rule(None) if namespace.is_some() => (facts.survey.stand_ins(facts.input)?, true),
            Subject::Rule(None) | Subject::Displaced => return Some(Self::Known(None)),
        };
        let stand_ins = if facts.rule().is_some() { facts.survey.stand_ins(facts.input)? } else { Vec::new() };
        Some(Self::OfRule { holders, is_guess, stand_ins, namespace, mode: facts.input.mode, counts: facts.counts })
    }

    pub async fn awaits(&self, cluster: &Cluster, adds: &InFlight) -> Option<String> {
        let (holders, is_guess, stand_ins, namespace, mode, counts) = match self {
            Self::Known(why) => return why.clone(),
            Self::OfRule { holders, is_guess, stand_ins, namespace, mode, counts } => {
                (holders, *is_guess, stand_ins, namespace, *mode, counts)
            }
        };
        if counts.held > 0 {
            return Some(format!(
                "it waits for the cleanup of {}; each says why in an annotation",
                text::count(counts.held, "object")
            ));
        }
        // A namespace deletes its kinds in no fixed order, and a rule cannot be created in it again.
        let why_all = match is_terminating(cluster, namespace.as_deref()).await {
            Err(error) => return Some(format!("cannot tell whether its namespace is being deleted: {error}")),
            Ok(true) => Some("its namespace is being deleted".to_owned()),
            Ok(false) => matches!(mode, Mode::Release | Mode::Retire).then(|| format!("it is in mode {mode:?}")),
        };
        let waits_for = |what: String| match &why_all {
            Some(why) => format!("{why}, so it waits until its finalizer is off {what}"),
            None => format!("it waits for the cleanup of {what}"),
        };
        if why_all.is_some() && counts.protected + counts.orphans > 0 {
            return Some(waits_for(text::count(counts.protected + counts.orphans, "object")));
        }
        // The counts may be behind, so only live lists let it go.
        adds.landed().await;
        let stand_ins = stand_ins.iter().filter(|_| why_all.is_some()).map(|rule| (rule, true));
        let rules = holders.iter().map(|rule| (rule, is_guess)).chain(stand_ins);
        let entries: Vec<_> =
            rules.flat_map(|(rule, is_guess)| rule.matches.iter().map(move |entry| (rule, is_guess, entry))).collect();
        for (rule, is_guess, entry) in entries {
            let depth = if rule.adds_finalizer || entry.reads_only_metadata() { Depth::Metadata } else { Depth::Full };
            let counts = |object: &Object| rule.holds(object) && (why_all.is_some() || object.is_deleting());
            let bounds =
                Bounds { within: namespace.clone().map_or(entry.bounds().within, |name| vec![name]), ..entry.bounds() };
            match ExistenceCheck::default().sees_any(cluster, &bounds, depth, counts).await {
                Ok(false) => {}
                Ok(true) => return Some(waits_for(format!("a {}", entry.kind))),
                Err(error) if is_guess && (error.is_forbidden() || matches!(error, ApiError::MayBeAbsent)) => {}
                Err(error) => return Some(format!("cannot tell whether a {} waits for it: {error}", entry.kind)),
            }
        }
        None
    }
}

/// One that is gone counts too.
async fn is_terminating(cluster: &Cluster, namespace: Option<&str>) -> Result<bool, ApiError> {
    let Some(namespace) = namespace else { return Ok(false) };
    let name = KindName { api_version: "v1".to_owned(), kind: "Namespace".to_owned() };
    let kind = Kind { name, plural: "namespaces".to_owned(), namespaced: false };
    let target = Identity { namespace: None, name: namespace.to_owned(), uid: String::new() };
    Ok(cluster.read(&kind, &target).await?.is_none_or(|namespace| namespace.is_deleting()))
}
