//! What to do next for one object under one rule. No I/O: the promises live here.
//!
//! A finalizer leaves a deleting object by [`Step::Release`], which needs a `done` in this UID's
//! [`History`], or by [`Step::LetGo`], which needs a person's word. There is no third way.

mod history;
mod status;
#[cfg(test)]
mod tests;

use std::time::Instant;

pub use history::{History, back_off};
pub use status::{State, Status};

use crate::object::Object;
use crate::rule::{Fit, OnUnmatch, Rule, Standing, names};

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Nothing,
    /// Add the finalizer to a live object.
    Protect,
    /// Take the finalizer off a live object that no longer matches.
    Unprotect,
    /// Change nothing, and tell people.
    Report(Notice),
    /// Run the plugin.
    Attempt,
    /// The next attempt is not due yet.
    Wait,
    /// The plugin said done: take the finalizer off.
    Release,
    /// A person said to let go, for this reason: record that, then take the finalizer off.
    LetGo(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    /// The object matches, but its deletion began and it lacks the finalizer.
    Missed,
    /// `when` failed for this reason.
    Undecided(String),
    /// A deleting object has the finalizer of an `add: false` rule, but does not match.
    NotOurs,
}

/// `history` is `None` where only a watch event is known. It counts only for its own UID.
pub fn next(object: &Object, rule: &Rule, history: Option<&History>, now: Instant) -> Step {
    if history.is_some_and(|history| history.uid() != object.uid()) {
        return Step::Nothing;
    }
    let held = object.has_finalizer(&rule.finalizer);
    // Someone else's finalizer concerns us only once it holds up a deletion.
    if !(rule.adds_finalizer || (held && object.is_deleting())) {
        return Step::Nothing;
    }
    match (rule.fit(object), object.is_deleting(), held) {
        (Fit::Outside, ..) => Step::Nothing,
        (Fit::Selected, true, true) => cleanup(object, rule, history, now),
        (_, true, true) if rule.adds_finalizer => cleanup(object, rule, history, now),
        (Fit::Unknown(why), ..) => Step::Report(Notice::Undecided(why)),
        (Fit::Unselected, true, true) => Step::Report(Notice::NotOurs),
        (Fit::Selected, true, false) => Step::Report(Notice::Missed),
        (Fit::Selected, false, false) if rule.standing != Standing::Refused => Step::Protect,
        (Fit::Unselected, false, true)
            if rule.on_unmatch == OnUnmatch::Release && rule.standing == Standing::Working =>
        {
            Step::Unprotect
        }
        (Fit::Selected | Fit::Unselected, ..) => Step::Nothing,
    }
}

fn cleanup(object: &Object, rule: &Rule, history: Option<&History>, now: Instant) -> Step {
    if history.is_some_and(History::is_cleaned) {
        Step::Release
    } else if let Some(why) = object.annotation(&names::skip_annotation(&rule.name)).filter(|why| is_a_reason(why)) {
        Step::LetGo(why.trim().to_owned())
    } else if history.and_then(History::due).is_some_and(|due| now < due) {
        Step::Wait
    } else {
        Step::Attempt
    }
}

/// Someone who writes `skip: "false"` does not mean to let the object go.
fn is_a_reason(skip: &str) -> bool {
    !["", "false", "no", "off", "0"].contains(&skip.trim().to_ascii_lowercase().as_str())
}
