//! The little that all of the controller's tasks have in common.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::audit::Auditor;
use super::events::EventRecorder;
use super::failures::Failures;
use super::headcount::Headcounts;
use super::health::HealthReporter;
use super::owners::Owners;
use super::rule_set::RuleSet;
use super::secrets::needs::SecretNeeds;
use crate::cluster::Cluster;

pub struct ControllerContext {
    pub cluster: Arc<Cluster>,
    pub rule_sets: watch::Receiver<Arc<RuleSet>>,
    pub events: EventRecorder,
    pub health: HealthReporter,
    pub failures: Failures,
    pub audit: Auditor,
    pub owners: Owners,
    pub headcounts: Headcounts,
    pub secret_needs: SecretNeeds,
    /// Once cancelled, no new work starts.
    pub draining: CancellationToken,
}

impl ControllerContext {
    pub fn rule_set(&self) -> Arc<RuleSet> {
        self.rule_sets.borrow().clone()
    }
}
