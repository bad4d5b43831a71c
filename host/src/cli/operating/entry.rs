//! Objects as the commands show them.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::cli::output::table;
use crate::ledger::{Applicant, Ledger};
use crate::lifecycle::{self, Gate, Hold, Notice, State, Status, Step};
use crate::object::{Object, api_group};
use crate::rule::Rule;
use crate::text;

/// A cleanup that has failed, or waited for one thing, for this long is unlikely to mend itself.
const PATIENCE: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    api_version: String,
    kind: String,
    pub namespace: Option<String>,
    name: String,
    pub uid: String,
    pub deleted_at: Option<Timestamp>,
}

impl Reference {
    pub fn to(object: &Object) -> Self {
        Self {
            api_version: object.api_version().to_owned(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            deleted_at: object.deleted_at(),
        }
    }

    /// As `kubectl get -o name` prints it.
    pub fn kind_and_name(&self) -> String {
        let kind = format!("{}.{}", self.kind.to_lowercase(), api_group(&self.api_version));
        format!("{}/{}", kind.trim_end_matches('.'), self.name)
    }

    /// The arguments that name it to kubectl or to us.
    pub fn arguments(&self) -> String {
        let namespace = self.namespace.as_ref().map(|name| format!(" -n {}", text::shell_word(name)));
        format!("{}{}", text::shell_word(&self.kind_and_name()), namespace.unwrap_or_default())
    }

    pub fn namespace_cell(&self) -> String {
        self.namespace.clone().unwrap_or_else(|| "-".to_owned())
    }

    /// The time since its deletion began.
    pub fn age_cell(&self) -> String {
        self.deleted_at.map_or_else(|| "live".to_owned(), age)
    }
}

pub fn age(time: Timestamp) -> String {
    text::span(Timestamp::now().duration_since(time).try_into().unwrap_or_default())
}

fn is_long_ago(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time) > PATIENCE
}

/// One rule's hold on one object.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    #[serde(flatten)]
    pub object: Reference,
    pub rule: String,
    /// A status annotation's state, `pending` before there is one, or `unmatched`.
    pub state: String,
    pub reason: String,
    pub attempts: u32,
    pub next_try: Option<Timestamp>,
    pub needs_a_person: bool,
}

impl Held {
    /// What the lifecycle and the ledger can tell comes before the annotation, which may be old or forged.
    pub fn of(object: &Object, rule: &Rule, step: &Step, ledger: &Ledger) -> Option<Self> {
        let failures = || {
            let all = ledger.host.iter().flat_map(|host| host.failures_of(object.uid()));
            all.filter(|(failure, _)| failure.rule == rule.label()).map(|(_, example)| example)
        };
        let status = failures().find_map(|example| example.status.clone()).or_else(|| Status::read(object, rule));
        let is_braked = || {
            let brake = ledger.brakes.get(&rule.name).filter(|brake| brake.tripped.is_some());
            brake.is_some_and(|brake| !brake.has_admitted(&Applicant::of(object)))
                && status.as_ref().is_none_or(|status| status.first_try.is_none())
        };
        let is_waiting = status.as_ref().is_some_and(|status| status.state == State::Waiting);
        let hold = match step {
            Step::Hold(hold) => Some(hold.clone()),
            Step::Ask(gate) if (*gate == Gate::Brake || !is_waiting) && is_braked() => Some(Hold::Braked),
            Step::Report(notice @ (Notice::NotOurs | Notice::Undecided(_)))
                if object.is_deleting() && rule.finalizers_on(object).next().is_some() =>
            {
                return Some(Self {
                    state: "unmatched".to_owned(),
                    reason: notice.message(rule),
                    ..Self::pending(object, &rule.name)
                });
            }
            step if step.is_owed() => None,
            _ => return None,
        };
        // Without their cause, these states are left over from before.
        let status = status.filter(|status| {
            hold.is_some() || !matches!(status.state, State::Paused | State::Braked | State::Orphaned)
        });
        let held = status
            .map_or_else(|| Self::pending(object, &rule.name), |status| Self::reported(object, &rule.name, status));
        let is_failing = failures().next().is_some();
        let held = Self { needs_a_person: held.needs_a_person || is_failing, ..held };
        Some(match hold {
            Some(hold) => Self {
                state: hold.state().to_string(),
                reason: lifecycle::with_ignored_skip(hold.reason(rule), object, rule),
                next_try: None,
                needs_a_person: hold.state().needs_a_person()
                    || is_failing
                    || (hold.state() == State::Waiting && held.needs_a_person),
                ..held
            },
            None => held,
        })
    }

    pub fn reported(object: &Object, rule: &str, status: Status) -> Self {
        let since = match status.state {
            State::Retrying | State::Releasing => Some(status.first_try.unwrap_or(status.since)),
            State::Waiting => Some(status.reason_since.unwrap_or(status.since)),
            _ => None,
        };
        Self {
            state: status.state.to_string(),
            reason: text::line(status.reason),
            attempts: status.attempts,
            next_try: status.next_try,
            needs_a_person: status.state.needs_a_person() || since.is_some_and(is_long_ago),
            ..Self::pending(object, rule)
        }
    }

    fn pending(object: &Object, rule: &str) -> Self {
        let (state, reason) = ("pending".to_owned(), "no attempt has ended yet".to_owned());
        Self {
            object: Reference::to(object),
            rule: rule.to_owned(),
            state,
            reason,
            attempts: 0,
            next_try: None,
            needs_a_person: object.deleted_at().is_some_and(is_long_ago),
        }
    }

    pub fn is(&self, state: State) -> bool {
        self.state == state.to_string()
    }

    /// Deleting objects by age, then the live ones.
    pub fn sort(all: &mut [Self]) {
        all.sort_by_key(|held| held.object.deleted_at.unwrap_or(Timestamp::MAX));
    }

    pub fn table(all: &[Self]) -> String {
        let row = |Self { object, rule, state, reason, attempts, .. }: &Self| {
            let reason = text::printable(reason, 160);
            [
                object.namespace_cell(),
                object.kind_and_name(),
                rule.clone(),
                object.age_cell(),
                state.clone(),
                attempts.to_string(),
                reason,
            ]
        };
        table(["NAMESPACE", "OBJECT", "RULE", "AGE", "STATE", "ATTEMPTS", "REASON"], all.iter().map(row))
    }
}
