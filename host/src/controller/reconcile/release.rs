//! How a cleanup ends: the records, and then the finalizer.

use std::time::Duration;

use tracing::{debug, warn};

use super::cleanup::Cleanup;
use crate::audit::Decision;
use crate::cluster::{ApiError, FinalizerPatch, LetGo, ReleaseError};
use crate::lifecycle::LetGoReason;
use crate::metrics::METRICS;
use crate::object::Object;

const BYPASSED: &str = "someone else removed the finalizer before the cleanup was done";
const READ_AGAIN: Duration = Duration::from_secs(5);

impl Cleanup {
    /// False if the patch may have lost a race, which `refused` then remembers.
    pub async fn release(
        &mut self,
        object: &Object,
        skipped: Option<LetGoReason>,
        refused: &mut Option<(FinalizerPatch, ApiError)>,
    ) -> Result<bool, String> {
        let (rule, context) = (&self.loaded.rule, &self.reconciler.context);
        let patch = FinalizerPatch::release(object, rule);
        let failed = |error: ApiError| format!("cannot remove the finalizer: {error}");
        // If a fresh read leads to the same patch, it was no race.
        if let Some((_, error)) = refused.take().filter(|(earlier, _)| *earlier == patch) {
            return Err(failed(error));
        }
        let is_for_this = |let_go: &LetGo| skipped.as_ref().is_some_and(|why| let_go.why == why.to_string());
        let was_recorded = self.has_recorded_let_go() && self.let_go.as_deref().is_some_and(is_for_this);
        if let Some(why) = skipped.as_ref().filter(|_| !was_recorded) {
            warn!(%why, "letting go without cleanup");
            self.let_go = Some(Box::new(LetGo::new(rule.name.clone(), why.to_string())));
            let line = context.audit.line(Decision::LetGo, object, &self.loaded, &why.to_string());
            self.decided = line.map(|line| Box::new(line.because(why.label())));
        }
        let let_go = self.let_go.as_deref_mut().filter(|_| skipped.is_some());
        let (decided, mut sending) = (&mut self.decided, None);
        let before_the_patch = async {
            context.audit.write(decided.as_deref().map_or(&[], std::slice::from_ref)).await?;
            *decided = None;
            sending = self.source.proof.begin_patch(object.uid());
            Ok(())
        };
        let released = context.cluster.release(&self.source.kind, &patch, let_go, before_the_patch).await;
        if let Some(why) = skipped.filter(|_| !was_recorded && self.has_recorded_let_go()) {
            METRICS.let_go(rule.label(), why.label());
        }
        match released {
            Err(ReleaseError::Record(error)) => Err(format!("cannot record the let-go as an Event: {error}")),
            Err(ReleaseError::Audit(why)) => Err(why),
            Err(ReleaseError::Patch(error)) if error.may_be_a_race() => {
                *refused = Some((patch, error));
                Ok(false)
            }
            Err(ReleaseError::Patch(error)) => Err(failed(error)),
            Ok(reply) => {
                debug!("released");
                sending.zip(reply).into_iter().for_each(|(sending, reply)| sending.succeed(reply));
                object.deleted_at().inspect(|time| METRICS.released(rule.label(), *time));
                self.reconciler.limits.of(rule).count_release();
                Ok(true)
            }
        }
    }

    pub fn watch_for_bypass(&mut self, object: &Object) {
        let line = self.reconciler.context.audit.line(Decision::Bypassed, object, &self.loaded, BYPASSED);
        self.bypass = line.filter(|_| object.is_deleting()).map(Box::new);
    }

    /// For a task that ends with no release of its own.
    pub async fn record_other_end(&mut self) {
        let context = self.reconciler.context.clone();
        if self.is_over() {
            return context.audit.write_later(self.decided.take().map(|line| *line));
        }
        warn!("cleanup did not finish: someone else removed the object or its finalizer, or the rules changed");
        // Without a rule, another may have taken the finalizer over.
        let Some(line) = self.bypass.take().filter(|_| self.triggers.borrow().loaded.is_some()) else { return };
        let read = async {
            loop {
                match context.cluster.read(&self.source.kind, &self.target).await {
                    Ok(object) => return object,
                    Err(ApiError::NotServed(_)) => return None,
                    Err(_) => tokio::time::sleep(READ_AGAIN).await,
                }
            }
        };
        let is_held = |object: Object| {
            object.uid() == self.target.uid && self.loaded.rule.finalizers_on(&object).next().is_some()
        };
        if context.draining.run_until_cancelled(read).await.is_some_and(|object| !object.is_some_and(is_held)) {
            context.audit.write_later(Some(line.restamped()));
        }
    }
}
