//! What one attempt did, or what kept it from running.

use super::format::Ending;
use crate::capability::Entry;
use crate::lifecycle::{Forecast, LetGoReason, State, Step};
use crate::outcome::Outcome;
use crate::rule::Rule;

pub struct Observed {
    pub entries: Vec<Entry>,
    pub outcome: Outcome,
    /// The host would let the object go, and not run the plugin.
    pub let_go: Option<LetGoReason>,
}

impl Observed {
    /// `None` if the plugin would run.
    pub fn diverted(forecast: &Forecast, rule: &Rule) -> Option<Self> {
        let (outcome, let_go) = match forecast.diversion()? {
            Step::LetGo(why) => (Outcome::Done { note: Some(why.to_string()) }, Some(why)),
            Step::Hold(hold) if hold.state() == State::Waiting => {
                (Outcome::Wait { delay: rule.retry.min, reason: hold.reason(rule) }, None)
            }
            Step::Hold(hold) => (Outcome::Stalled { reason: hold.reason(rule) }, None),
            _ => return None,
        };
        Some(Self { entries: Vec::new(), outcome, let_go })
    }

    /// With the reason or the note.
    pub fn ending(&self) -> (Ending, &str) {
        match &self.outcome {
            Outcome::Done { note } => {
                let let_go =
                    |why: &_| if matches!(why, LetGoReason::Shared(_)) { Ending::Shared } else { Ending::Skipped };
                (self.let_go.as_ref().map_or(Ending::Done, let_go), note.as_deref().unwrap_or_default())
            }
            Outcome::Wait { reason, .. } => (Ending::Wait, reason),
            Outcome::Retry { reason, .. } => (Ending::Retry, reason),
            Outcome::Stalled { reason } => (Ending::Stalled, reason),
        }
    }
}
