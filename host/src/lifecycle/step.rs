//! The answers that the lifecycle gives.

use std::fmt;
use std::time::Duration;

use super::State;
use crate::object::Object;
use crate::rule::Rule;
use crate::rule::names;
use crate::text;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Nothing,
    /// Add the finalizer to a live object, in place of any former name.
    Protect,
    /// Take the former names off a live object that has the present one.
    DropFormer,
    /// Take the finalizer off a live object, with no cleanup.
    Unprotect,
    /// Change nothing, and tell people.
    Report(Notice),
    /// A cleanup is owed, and may not start.
    Hold(Hold),
    /// A cleanup is owed, and the object alone cannot tell whether it may start.
    Ask(Gate),
    /// Run the plugin.
    Attempt,
    /// The next attempt is not due yet.
    Wait,
    /// The plugin said done: take the finalizer off.
    Release,
    /// A person said to let go: record that, then take the finalizer off.
    LetGo(LetGoReason),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    /// The object matches, but its deletion began and it lacks the finalizer.
    Missed,
    /// `when` failed for this reason.
    Undecided(String),
    /// A deleting object has the finalizer of an `add: false` rule, but does not match.
    NotOurs,
    /// No rule would finish this finalizer.
    Orphaned,
    /// A live object has this skip annotation, and the rule allows none.
    SkipIgnored(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Hold {
    Paused,
    After {
        finalizer: String,
        rule: Option<String>,
    },
    Loading,
    /// Only the ledger can tell: it is how [`Gate::Brake`] says no.
    Braked,
    /// Only the watch can tell: the finalizer of a retired object came back.
    PutBack,
    SkipWhenFails(String),
    /// Only a live read can tell: this object has the same id, and lacks the finalizer.
    UnprotectedOwner(String),
    Orphaned,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Gate {
    /// Do the rules in `retire.after` have objects left?
    RetireAfter,
    /// Does the brake admit this object?
    Brake,
    /// Does another object own the same resource?
    Owners,
}

/// How a person said to let go.
#[derive(Debug, Clone, PartialEq)]
pub enum LetGoReason {
    Skip(String),
    Mode,
    Deadline(Duration),
    SkipWhen,
    /// This object owns the resource too.
    Shared(String),
}

impl Step {
    /// Whether the object waits for us to take the finalizer off, after a cleanup or a record.
    pub fn is_owed(&self) -> bool {
        matches!(self, Self::Hold(_) | Self::Ask(_) | Self::Attempt | Self::Wait | Self::Release | Self::LetGo(_))
    }

    /// The entries that this step takes off a live object at once.
    pub fn takes_off<'a>(&'a self, rule: &'a Rule, object: &'a Object) -> impl Iterator<Item = &'a str> {
        rule.finalizers_on(object).filter(move |name| match self {
            Self::Protect | Self::DropFormer => *name != rule.finalizer,
            step => *step == Self::Unprotect,
        })
    }
}

impl Notice {
    pub fn message(&self, Rule { finalizer, .. }: &Rule) -> String {
        match self {
            Self::SkipIgnored(key) => format!("{key} is ignored, since the rule has allowSkip: false"),
            Self::Missed => format!(
                "missed: deletion began without {finalizer}, so there is no cleanup, unless one finished before this host started"
            ),
            Self::NotOurs => format!("has {finalizer} but does not match the rule, so it is left alone"),
            Self::Undecided(why) => format!("left as it is, because the rule's when {why}"),
            Self::Orphaned => {
                format!("has {finalizer}, but the rule is gone or no longer covers it, so a deletion would hang")
            }
        }
    }
}

impl Hold {
    pub fn state(&self) -> State {
        match self {
            Self::Paused => State::Paused,
            Self::After { .. } | Self::Loading | Self::UnprotectedOwner(_) => State::Waiting,
            Self::Braked => State::Braked,
            Self::PutBack | Self::SkipWhenFails(_) => State::Stalled,
            Self::Orphaned => State::Orphaned,
        }
    }

    pub fn reason(&self, Rule { name, finalizer, controls, .. }: &Rule) -> String {
        match self {
            Self::Paused if controls.paused && names::of_team(name).is_some() => {
                format!("an administrator has paused rule {name}; `epilogue status` tells them how to resume it")
            }
            Self::Paused if controls.paused => format!("rule {name} is paused; `epilogue resume {name}` ends that"),
            Self::Paused => format!("rule {name} is in mode Paused"),
            Self::After { finalizer, rule: Some(rule) } => {
                format!("comes after rule {rule}, whose {finalizer} is still there")
            }
            Self::After { finalizer, rule: None } => format!("comes after {finalizer}, which is still there"),
            Self::Braked => {
                format!("the brake of rule {name} has tripped; `epilogue resume {name}` admits the backlog")
            }
            Self::PutBack => {
                "it was retired, and someone put the finalizer back; stop that, then retry or release it".to_owned()
            }
            Self::SkipWhenFails(why) => format!("the rule's skipWhen {why}"),
            Self::UnprotectedOwner(owner) => {
                format!(
                    "{owner} has the same resource.id and lacks {finalizer}, so the resource can be neither deleted nor left to it"
                )
            }
            Self::Loading => format!("the plugin of rule {name} is still loading"),
            Self::Orphaned => {
                format!("rule {name} is gone or no longer covers this object; restore it, or release {finalizer}")
            }
        }
    }
}

impl LetGoReason {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Skip(_) => "skip",
            Self::Mode => "mode",
            Self::Deadline(_) => "deadline",
            Self::SkipWhen => "skipWhen",
            Self::Shared(_) => "shared",
        }
    }
}

impl fmt::Display for LetGoReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skip(why) => write!(f, "the skip annotation says: {}", text::printable(why, 512)),
            Self::SkipWhen => f.write_str("the rule's skipWhen is true"),
            Self::Shared(owner) => write!(f, "the resource is shared with {owner}"),
            Self::Mode => f.write_str("the rule is in mode Release"),
            Self::Deadline(after) => write!(f, "the rule's deadline of {} has passed", text::span(*after)),
        }
    }
}
