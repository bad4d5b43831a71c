//! What `resource` and `skipWhen` would make of an object's deletion, for the commands and offline cases.

use serde::Serialize;

use super::{Hold, LetGoReason, Owner, OwnerState, Sharing, Step};
use crate::object::Object;
use crate::rule::Rule;
use crate::text;

const MOST_OWNERS_SHOWN: usize = 10;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_error: Option<String>,
    /// The first few, with those that decide ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    other_owners: Option<Vec<Owner>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    other_owner_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skip_when: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skip_when_error: Option<String>,
}

impl Forecast {
    /// It knows of no other owners yet.
    pub fn new(target: &Object, rule: &Rule) -> Self {
        let (id, skips) = (rule.resource_id(target), rule.skips(target));
        Self {
            resource_error: id.clone().err(),
            resource_id: id.ok().flatten(),
            skip_when_error: skips.clone().and_then(Result::err),
            skip_when: skips.and_then(Result::ok),
            ..Self::default()
        }
    }

    /// `owners` are all those of the id, in any order, with or without the target.
    pub fn among(self, target_uid: &str, mut owners: Vec<Owner>) -> Self {
        owners.sort_by_key(|owner| std::cmp::Reverse(owner.state));
        let count = owners.iter().filter(|owner| owner.uid != target_uid).count();
        self.among_sorted(target_uid, &owners, count)
    }

    /// For many targets with one id. `owners` have the greatest states first, and `others` of them are not the target.
    pub fn among_sorted(self, target_uid: &str, owners: &[Owner], others: usize) -> Self {
        let shown = owners.iter().filter(|owner| owner.uid != target_uid).take(MOST_OWNERS_SHOWN);
        Self { other_owners: Some(shown.cloned().collect()), other_owner_count: Some(others), ..self }
    }

    /// The step that takes the place of an attempt, if any.
    pub fn diversion(&self) -> Option<Step> {
        match (&self.skip_when_error, self.skip_when) {
            (Some(why), _) => Some(Step::Hold(Hold::SkipWhenFails(why.clone()))),
            (_, Some(true)) => Some(Step::LetGo(LetGoReason::SkipWhen)),
            _ => Sharing::among(self.other_owners.iter().flatten()).diversion(),
        }
    }

    /// For people: each a label and its text, which is not safe to print yet.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let resource = self.resource_id.as_ref().map(|id| format!("{id:?}")).or(self.resource_error.clone());
        let skips = match self.skip_when {
            Some(true) => Some("true, so it is let go without cleanup".to_owned()),
            Some(false) => Some("false".to_owned()),
            None => self.skip_when_error.as_ref().map(|why| format!("{why}, so it is held")),
        };
        let lines = [("resource", resource), ("owners", self.owners_text()), ("skipWhen", skips)];
        lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    fn owners_text(&self) -> Option<String> {
        let (shown, count) = self.other_owners.as_ref().zip(self.other_owner_count)?;
        let name = |owner: &Owner| match owner.state {
            OwnerState::Deleting => format!("{} (deleting)", owner.object),
            OwnerState::Unprotected => format!("{} (no finalizer)", owner.object),
            OwnerState::Protected => owner.object.clone(),
        };
        let more = (count > shown.len()).then(|| text::count(count - shown.len(), "other"));
        let names = shown.iter().map(name).chain(more).collect::<Vec<_>>().join(", ");
        Some(match Sharing::among(shown) {
            _ if count == 0 => "no other".to_owned(),
            Sharing::Alone => format!("also {names}, so each cleans up"),
            Sharing::Awaits(_) => format!("also {names}, so the cleanup waits"),
            Sharing::With(_) => format!("also {names}, so the resource stays"),
        })
    }
}
