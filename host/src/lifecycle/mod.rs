//! What to do next for one object under one rule. No I/O: the promises live here.
//!
//! A finalizer leaves a deleting object by [`Step::Release`], which needs a `done` in this UID's
//! [`History`], or by [`Step::LetGo`], which needs a person's say-so. There is no third way.

mod forecast;
mod history;
mod sharing;
#[cfg(test)]
mod simulation;
mod status;
mod step;
#[cfg(test)]
mod tests;

use tokio::time::Instant;

pub use forecast::Forecast;
pub use history::{History, back_off};
pub use sharing::{Owner, OwnerState, Sharing};
pub use status::{State, Status};
pub use step::{Gate, Hold, LetGoReason, Notice, Step};

use crate::object::Object;
use crate::outcome::Cause;
use crate::rule::{Fit, Mode, OnUnmatch, Rule, Standing, WhenOverdue};

/// The step for each rule, from the object alone. An orphan rule counts only where no rule does its job.
pub fn steps(object: &Object, rules: &[&Rule], now: Instant) -> Vec<Step> {
    let is_real = |rule: &&&Rule| rule.standing != Standing::Orphaned;
    let step = |(index, rule): (usize, &&Rule)| {
        if is_real(&rule) || !rule.holds(object) {
            return next(object, rule, None, now);
        }
        let ahead = rules.iter().filter(is_real).chain(rules[..index].iter().filter(|other| !is_real(other)));
        let holders: Vec<_> = ahead.filter(|other| other.holds(object)).collect();
        if holders.iter().any(|other| other.finalizers().any(|name| name == rule.finalizer)) {
            Step::Nothing
        } else if holders.iter().any(|other| other.name == rule.name) {
            // Both would write the same status annotation.
            Step::Report(Notice::Orphaned)
        } else {
            next(object, rule, None, now)
        }
    };
    rules.iter().enumerate().map(step).collect()
}

/// `history` is `None` where only a watch event is known. It counts only for its own UID.
pub fn next(object: &Object, rule: &Rule, history: Option<&History>, now: Instant) -> Step {
    if history.is_some_and(|history| history.uid() != object.uid()) {
        return Step::Nothing;
    }
    let held = rule.finalizers_on(object).next().is_some();
    let is_leaving = object.is_deleting() || matches!(rule.mode, Mode::Release | Mode::Retire);
    if !(rule.is_adding() || (held && (rule.adds_finalizer || is_leaving))) {
        return Step::Nothing;
    }
    match (rule.fit(object), held && is_leaving) {
        (Fit::Outside, _) => Step::Nothing,
        (Fit::Selected, true) => leave(object, rule, history, now),
        (_, true) if rule.adds_finalizer => leave(object, rule, history, now),
        _ if rule.standing == Standing::Orphaned => Step::Report(Notice::Orphaned),
        (Fit::Unknown(why), _) => Step::Report(Notice::Undecided(why)),
        (Fit::Unselected, true) if object.is_deleting() => Step::Report(Notice::NotOurs),
        (Fit::Selected, false) if object.is_deleting() => Step::Report(Notice::Missed),
        (fit, false) if !object.is_deleting() => stay(object, rule, fit == Fit::Selected, held),
        _ => Step::Nothing,
    }
}

/// For a live object, under a rule that is not being taken off.
fn stay(object: &Object, rule: &Rule, is_selected: bool, held: bool) -> Step {
    if !is_selected && held && rule.on_unmatch == OnUnmatch::Release && rule.standing == Standing::Working {
        return Step::Unprotect;
    }
    let has_former = rule.former_finalizers.iter().any(|name| object.has_finalizer(name));
    match (object.has_finalizer(&rule.finalizer), has_former) {
        _ if !rule.is_adding() => Step::Nothing,
        (false, _) if is_selected || has_former => Step::Protect,
        (true, true) => Step::DropFormer,
        (true, false) if !rule.allows_skip => {
            skip_request(object, rule).map_or(Step::Nothing, |(key, _)| Step::Report(Notice::SkipIgnored(key)))
        }
        _ => Step::Nothing,
    }
}

/// For an object whose finalizer is due to come off. The order of the tests is the precedence.
fn leave(object: &Object, rule: &Rule, history: Option<&History>, now: Instant) -> Step {
    let cause = Cause::of(object);
    let is_cleaned = |cleaned: Cause| cleaned == Cause::Deleted || rule.mode == Mode::Retire;
    if history.and_then(History::cleaned).is_some_and(is_cleaned) {
        return Step::Release;
    }
    if rule.mode == Mode::Release {
        return if cause == Cause::Deleted { Step::LetGo(LetGoReason::Mode) } else { Step::Unprotect };
    }
    if let Some((_, why)) = skip_request(object, rule).filter(|_| rule.allows_skip) {
        return Step::LetGo(LetGoReason::Skip(why.trim().to_owned()));
    }
    if rule.standing == Standing::Orphaned {
        return Step::Hold(Hold::Orphaned);
    }
    if rule.mode == Mode::Paused || rule.controls.paused {
        return Step::Hold(Hold::Paused);
    }
    match rule.skips(object) {
        Some(Ok(true)) => return Step::LetGo(LetGoReason::SkipWhen),
        Some(Err(why)) => return Step::Hold(Hold::SkipWhenFails(why)),
        Some(Ok(false)) | None => {}
    }
    if let Some(hold) = predecessor(object, rule) {
        return Step::Hold(hold);
    }
    if matches!(rule.standing, Standing::Loading | Standing::Replacing) {
        return Step::Hold(Hold::Loading);
    }
    let has_passed = |gate| history.is_some_and(|history| history.has_passed(gate));
    if cause == Cause::Retired && !rule.retire_after.is_empty() && !has_passed(Gate::RetireAfter) {
        return Step::Ask(Gate::RetireAfter);
    }
    // A rule with no plugin touches nothing, so it neither uses up its brake nor reaches a deadline.
    let can_run = rule.standing == Standing::Working;
    if let Some(step) = history.filter(|_| can_run).and_then(|history| consider_owners(rule, history, now)) {
        return step;
    }
    if can_run && (rule.brake.is_some() || rule.controls.braked) && !has_passed(Gate::Brake) {
        return Step::Ask(Gate::Brake);
    }
    let Some(history) = history else { return Step::Attempt };
    let releases = rule.deadline.filter(|deadline| deadline.then == WhenOverdue::Release && can_run);
    match releases.filter(|deadline| history.was_tried() && history.is_overdue(*deadline, now)) {
        Some(deadline) => Step::LetGo(LetGoReason::Deadline(deadline.after)),
        None if history.due().is_some_and(|due| now < due) => Step::Wait,
        None => Step::Attempt,
    }
}

/// Ahead of the brake, which an object that needs no cleanup should not use up.
fn consider_owners(rule: &Rule, history: &History, now: Instant) -> Option<Step> {
    // In a retirement every owner cleans up.
    if rule.resource.is_none() || rule.mode == Mode::Retire {
        return None;
    }
    match &history.sharing {
        None if history.due().is_some_and(|due| now < due) => None,
        None => Some(Step::Ask(Gate::Owners)),
        Some(sharing) => sharing.diversion(),
    }
}

fn predecessor(object: &Object, rule: &Rule) -> Option<Hold> {
    // Nothing but a retiring rule takes its finalizer off a live object.
    rule.after.iter().filter(|after| object.is_deleting() || after.is_retiring).find_map(|after| {
        let mut present = object.finalizers().chain(object.spec_finalizers());
        let finalizer = present.find(|name| after.finalizers.iter().any(|awaited| awaited == name))?;
        Some(Hold::After { finalizer: finalizer.to_owned(), rule: after.rule.clone() })
    })
}

/// The annotation's key, and its reason. Someone who writes `skip: "false"` does not mean to let the object go.
fn skip_request<'a>(object: &'a Object, rule: &Rule) -> Option<(String, &'a str)> {
    let is_a_reason = |why: &str| !["", "false", "no", "off", "0"].contains(&why.trim().to_ascii_lowercase().as_str());
    rule.skip_annotations_on(object).next().filter(|(_, why)| is_a_reason(why))
}

/// For an object that is held. If it has a skip annotation, `reason` first says why that has no effect.
pub fn with_ignored_skip(reason: String, object: &Object, rule: &Rule) -> String {
    match rule.skip_annotations_on(object).next() {
        None => reason,
        Some((key, _)) if rule.allows_skip => format!("{key} is ignored until it gives a reason; {reason}"),
        Some((key, _)) => format!("{}; {reason}", Notice::SkipIgnored(key).message(rule)),
    }
}
