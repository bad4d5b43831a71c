//! The requests for one rule object.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::departure::Departure;
use crate::catalog::served_kind;
use crate::cluster::{ApiError, FinalizerPatch};
use crate::controller::context::ControllerContext;
use crate::controller::in_flight::InFlight;
use crate::controller::rule_set::Guarding;
use crate::rule::{Instance, ObjectStatus, RuleObject};

pub enum Job {
    /// Add our finalizer.
    Guard,
    Report(Box<ObjectStatus>),
    /// Take our finalizer off, if nothing depends on the object any more.
    Depart(Departure),
}

impl Job {
    /// A status that was written need not have changed anything, so another may follow on the same version.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Report(ours), Self::Report(theirs)) => {
                let messages =
                    |status: &ObjectStatus| status.ready().map(|ready| (ready.reason.clone(), ready.message.clone()));
                (messages(ours), ours.counts, ours.rules) == (messages(theirs), theirs.counts, theirs.rules)
            }
            (Self::Guard, Self::Guard) | (Self::Depart(_), Self::Depart(_)) => true,
            _ => false,
        }
    }
}

pub struct Worker {
    pub context: Arc<ControllerContext>,
    pub adds: InFlight,
    pub instance: Instance,
    pub turns: Semaphore,
}

impl Worker {
    /// Returns what the job still waits for, if it was not done.
    pub async fn run(&self, object: &RuleObject, job: &Job) -> Result<Option<String>, ApiError> {
        let _turn = self.turns.acquire().await;
        let (cluster, kind, target) = (&self.context.cluster, served_kind(object.input.kind), &object.input.identity);
        match job {
            Job::Report(status) => {
                cluster.set_status(&kind, target, &object.resource_version, serde_json::to_value(status)?).await?
            }
            Job::Guard => {
                let _adding = self.adds.enter().await;
                if self.context.rule_set().guarding != Guarding::On {
                    return Ok(Some("the ledger".to_owned()));
                }
                self.set_finalizer(object, true).await?;
            }
            Job::Depart(departure) => {
                let team = target
                    .namespace
                    .as_ref()
                    .and_then(|namespace| self.context.rule_set().teams.get(namespace).cloned());
                if let Some(why) = departure.awaits(cluster, team.as_ref().map_or(&self.adds, |team| &team.adds)).await
                {
                    return Ok(Some(why));
                }
                self.set_finalizer(object, false).await?;
                // If it lives on, for another installation or under another finalizer, it must not look Ready.
                let left = cluster.read(&kind, target).await?.filter(|left| left.uid() == target.uid);
                if let Some(left) = left.filter(|left| !left.has_finalizer(&self.instance.rule_object_finalizer())) {
                    let unread = serde_json::to_value(ObjectStatus::unread())?;
                    cluster.set_status(&kind, target, left.resource_version(), unread).await?;
                }
            }
        }
        Ok(None)
    }

    async fn set_finalizer(&self, object: &RuleObject, is_wanted: bool) -> Result<(), ApiError> {
        let (cluster, kind, finalizer) =
            (&self.context.cluster, served_kind(object.input.kind), self.instance.rule_object_finalizer());
        // The decision was for this version. The event for a newer one brings another.
        let live = cluster.read(&kind, &object.input.identity).await?;
        let Some(live) = live.filter(|live| live.resource_version() == object.resource_version) else { return Ok(()) };
        let (add, remove) = if is_wanted { (vec![finalizer], Vec::new()) } else { (Vec::new(), vec![finalizer]) };
        cluster.patch_finalizers(&kind, &FinalizerPatch::edit(&live, add, remove)).await.map(drop)
    }
}
