//! What the other owners of a resource mean for one object's cleanup.

use serde::Serialize;

use super::{Hold, LetGoReason, Step};
use crate::object::Object;
use crate::rule::{Mode, Rule};

/// Another object with the target's id.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Owner {
    /// Its kind, namespace and name.
    pub object: String,
    pub uid: String,
    pub state: OwnerState,
}

/// The greatest of the other owners' states decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OwnerState {
    /// It cleans up too, so it does not count.
    Deleting,
    /// It is live, and nothing would clean up after it yet.
    Unprotected,
    /// It is live, and its own deletion will clean up.
    Protected,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Sharing {
    Alone,
    /// The cleanup waits for this owner to get the finalizer.
    Awaits(String),
    /// The resource is left to this owner.
    With(String),
}

impl Owner {
    pub fn new(object: &Object, rule: &Rule) -> Self {
        let state = match rule.holds(object) {
            _ if object.is_deleting() || rule.mode == Mode::Retire => OwnerState::Deleting,
            true => OwnerState::Protected,
            false => OwnerState::Unprotected,
        };
        Self { object: format!("{} {}", object.kind(), object.identity()), uid: object.uid().to_owned(), state }
    }
}

impl Sharing {
    pub fn among<'a>(others: impl IntoIterator<Item = &'a Owner>) -> Self {
        match others.into_iter().max_by_key(|owner| owner.state) {
            Some(Owner { object, state: OwnerState::Protected, .. }) => Self::With(object.clone()),
            Some(Owner { object, state: OwnerState::Unprotected, .. }) => Self::Awaits(object.clone()),
            _ => Self::Alone,
        }
    }

    /// The step that takes the place of an attempt, if any.
    pub(super) fn diversion(&self) -> Option<Step> {
        match self {
            Self::Alone => None,
            Self::Awaits(owner) => Some(Step::Hold(Hold::UnprotectedOwner(owner.clone()))),
            Self::With(owner) => Some(Step::LetGo(LetGoReason::Shared(owner.clone()))),
        }
    }
}
