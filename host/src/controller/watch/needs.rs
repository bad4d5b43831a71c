//! What an object in a rule's care ties up, whether or not it has work: Secrets, and its resource's id.

use std::sync::Arc;

use super::notices::Notices;
use crate::catalog::LoadedRule;
use crate::controller::context::ControllerContext;
use crate::controller::failures::{Failing, Incident};
use crate::controller::owners::{Ownership, View};
use crate::controller::secrets::needs::SecretNeed;
use crate::ledger::FailureCause;
use crate::lifecycle::Step;
use crate::object::Object;

#[derive(Default)]
pub struct Needs {
    /// The Secrets that it logs in with, or else that a name cannot be made out.
    secrets: Vec<Result<SecretNeed, Failing>>,
    ids: Vec<Ownership>,
}

impl Needs {
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty() && self.ids.is_empty()
    }

    pub fn note_secrets(
        &mut self,
        controller: &ControllerContext,
        rules: &[Arc<LoadedRule>],
        steps: &[Step],
        object: &Object,
    ) {
        // The earlier needs last until the new ones count, so that no Secret looks unused in between.
        let (_needs, mut failing): (Vec<_>, Vec<_>) = self.secrets.drain(..).partition(Result::is_ok);
        for (rule, step) in rules.iter().map(|loaded| &loaded.rule).zip(steps) {
            if rule.grants.target_secrets().is_empty() || !(*step == Step::Protect || rule.holds(object)) {
                continue;
            }
            self.secrets.extend(rule.secrets_for(object).map(|secret| {
                let need = secret.map(|secret| controller.secret_needs.add(&rule.name, secret, !object.is_deleting()));
                need.map_err(|error| {
                    let (cause, target) = (FailureCause::Credential, &object.identity());
                    let incident =
                        Incident { rule: &rule.name, cause, kind: object.kind(), target, error: &error, status: None };
                    controller.failures.note(failing.pop().and_then(Result::err), &incident)
                })
            }));
        }
    }

    pub fn note_ids(&mut self, view: &Arc<View>, notices: &Notices, rules: &[Arc<LoadedRule>], object: &Object) {
        let mut before = std::mem::take(&mut self.ids);
        for loaded in rules.iter().filter(|loaded| loaded.rule.resource.is_some()) {
            let (rule, id) = (&loaded.rule, loaded.rule.owned_id(object));
            let earlier = before.iter().position(|own| own.entry.rule == rule.name).map(|at| before.swap_remove(at));
            if let Some(earlier) =
                earlier.as_ref().map(|own| &own.entry.id).filter(|earlier| Some(*earlier) != id.as_ref())
                && (rule.holds(object) || (rule.is_adding() && !object.is_deleting() && rule.cares_for(object)))
            {
                notices.id_changed(earlier, id.as_deref(), loaded, object);
            }
            self.ids.extend(id.map(|id| view.own(earlier, &rule.name, id, object)));
        }
        self.ids.shrink_to_fit();
    }
}
