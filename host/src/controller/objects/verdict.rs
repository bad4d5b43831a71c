//! From the facts about a rule object to its status, in the conventions that Flux and kstatus read.

use jiff::Timestamp;

use super::survey::{Facts, Subject};
use crate::catalog::LoadedRule;
use crate::controller::rule_set::Guarding;
use crate::rule::{Condition, Mode, ObjectStatus, RuleObject, SpecInForce, Standing};
use crate::text;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Ready,
    Reconciling,
    Stalled,
}

type Verdict = (Health, &'static str, String);

const HALTED: &str = "`epilogue release` has stopped the host from adding finalizers";

/// `None` while that cannot be told yet. `awaits` is why it cannot go, and `refusal` why it lacks our finalizer.
pub fn status(
    object: &RuleObject,
    facts: &Facts<'_>,
    guarding: Guarding,
    awaits: Option<&str>,
    refusal: Option<&str>,
) -> Option<ObjectStatus> {
    let (health, reason, message) = match (awaits, refusal) {
        (Some(why), _) => {
            let fault = facts.fault.as_ref().map(|fault| format!("; {fault}")).unwrap_or_default();
            let needs_a_person = facts.fault.is_some() || facts.counts.stuck > 0;
            (if needs_a_person { Health::Stalled } else { Health::Reconciling }, "Deleting", format!("{why}{fault}"))
        }
        (None, Some(error)) => (Health::Reconciling, "Failing", format!("cannot add the host's finalizer: {error}")),
        (None, None) => verdict(facts, guarding)?,
    };
    let generation = facts.input.generation;
    // A host that has just started has nothing new to say while it compiles.
    if reason == "Loading"
        && object.status.observed_generation == generation
        && object.status.ready().is_some_and(|ready| ready.status == "True")
    {
        return None;
    }
    let condition = |(name, is_true): (&str, bool)| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = object.status.conditions.iter().find(|old| old.r#type == name && old.status == status);
        let now = || Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Condition {
            r#type: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: if is_true || name == "Ready" { text::line(&message) } else { String::new() },
            observed_generation: generation,
            last_transition_time: unchanged.map_or_else(now, |old| old.last_transition_time),
        }
    };
    let conditions = [("Ready", health == Health::Ready), ("Stalled", health == Health::Stalled)];
    let reconciling = (health == Health::Reconciling).then_some(("Reconciling", true));
    let mut status = ObjectStatus {
        observed_generation: generation,
        conditions: conditions.into_iter().chain(reconciling).map(condition).collect(),
        counts: if facts.is_counted { facts.counts } else { object.status.counts },
        ..ObjectStatus::default()
    };
    match facts.subject {
        Subject::Rule(Some(loaded)) => {
            (status.plugin_digest, status.finalizer) =
                (loaded.plugin_digest().map(str::to_owned), Some(loaded.rule.finalizer.clone()));
            status.in_force = loaded
                .rule
                .team
                .as_ref()
                .map(|team| SpecInForce { spec: team.spec.clone(), standing: loaded.rule.standing });
        }
        Subject::Class { loaded, rules } => {
            (status.plugin_digest, status.rules) = (loaded.plugin_digest().map(str::to_owned), Some(rules))
        }
        Subject::Rule(None) | Subject::Displaced => {}
    }
    Some(status)
}

fn verdict(facts: &Facts<'_>, guarding: Guarding) -> Option<Verdict> {
    if let Some(fault) = &facts.fault {
        let effect = match facts.subject {
            Subject::Rule(Some(loaded)) if loaded.cleaner.is_ok() => "; the last good version stays in use",
            Subject::Rule(Some(loaded)) if loaded.rule.is_adding() => "; it protects objects, and cannot clean up",
            Subject::Class { loaded, .. } if loaded.fault.is_none() => "; the last good version stays in use",
            _ => "",
        };
        return Some((
            Health::Stalled,
            "Invalid",
            format!("{}{effect}", text::printable(fault, text::LINE_LIMIT - 50)),
        ));
    }
    match guarding {
        Guarding::Halted => return Some((Health::Stalled, "Halted", HALTED.to_owned())),
        Guarding::LedgerFails
            if !facts.input.has_finalizer || facts.rule().is_some_and(|loaded| loaded.rule.controls.unrecorded) =>
        {
            return Some((
                Health::Reconciling,
                "Failing",
                "the host cannot write its ledger, so it adds no finalizer".to_owned(),
            ));
        }
        _ if !facts.input.has_finalizer => return None,
        _ => {}
    }
    let own = match facts.subject {
        Subject::Rule(Some(_)) if facts.is_deferred => loading(),
        Subject::Rule(Some(loaded)) => of_rule(loaded),
        Subject::Class { loaded, .. } if loaded.is_loading() => loading(),
        Subject::Class { .. } => (Health::Ready, "Working", "teams can use it".to_owned()),
        Subject::Rule(None) | Subject::Displaced => {
            (Health::Stalled, "Invalid", "it does not load; `epilogue status` says why".to_owned())
        }
    };
    let is_recorded = facts
        .rule()
        .is_none_or(|loaded| !loaded.rule.controls.unrecorded && facts.survey.rule_set.has_recorded(&loaded.rule));
    match facts.trouble {
        _ if own.0 != Health::Ready => Some(own),
        Some(trouble) => trouble.map(|why| (Health::Reconciling, "Failing", why.to_owned())),
        None => (facts.is_counted && is_recorded).then_some(own),
    }
}

fn of_rule(LoadedRule { rule, cleaner, .. }: &LoadedRule) -> Verdict {
    let stalled = |reason, message: &str| (Health::Stalled, reason, message.to_owned());
    let ready = |reason, message: &str| (Health::Ready, reason, message.to_owned());
    match (cleaner, rule.mode) {
        _ if matches!(rule.standing, Standing::Loading | Standing::Replacing) => loading(),
        (Err(why), _) => stalled("Invalid", why),
        _ if rule.controls.halted => stalled("Halted", HALTED),
        _ if rule.controls.paused => {
            stalled("Paused", "an administrator has run `epilogue pause`, so no cleanup starts")
        }
        _ if rule.controls.braked => {
            stalled("Braked", "its brake has tripped, so no new cleanup starts until `epilogue resume`")
        }
        (_, Mode::Active) => ready("Working", "it protects objects, and cleans up for them"),
        (_, Mode::Paused) => ready("Paused", "it protects objects, and runs no cleanup"),
        (_, Mode::Release) => ready("Releasing", "it takes its finalizer off, with no cleanup"),
        (_, Mode::Retire) => ready("Retiring", "it cleans up for live objects too"),
    }
}

fn loading() -> Verdict {
    (Health::Reconciling, "Loading", "its plugin is being fetched or compiled".to_owned())
}
