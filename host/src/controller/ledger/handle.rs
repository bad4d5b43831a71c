//! How other tasks read the ledger, and ask the writer to change it.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use crate::catalog::{LoadedRule, Revision};
use crate::cluster::LedgerError;
use crate::controller::rule_set::LedgerSnapshot;
use crate::ledger::Applicant;
use crate::rule::Bounds;
use crate::rule::{Claim, SecretClaim};

pub enum LedgerOp {
    /// Asks a rule's brake. The answer comes once it is stored.
    Admit(Arc<LoadedRule>, Applicant, oneshot::Sender<Result<bool, LedgerError>>),
    /// A list made under this revision of the catalog found no object that needs the claim.
    Drop(Claim, Revision),
    DropSecrets(SecretClaim, Revision),
    DropClassClaim(Bounds, Revision),
    /// The host is about to exit.
    Stop(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct LedgerHandle {
    pub(super) ops: mpsc::UnboundedSender<LedgerOp>,
    pub(super) snapshots: watch::Receiver<LedgerSnapshot>,
}

impl LedgerHandle {
    pub fn snapshots(&self) -> watch::Receiver<LedgerSnapshot> {
        self.snapshots.clone()
    }

    /// Whether the rule's brake admits the object.
    pub fn admit(&self, loaded: Arc<LoadedRule>, applicant: Applicant) -> oneshot::Receiver<Result<bool, LedgerError>> {
        let (reply, answer) = oneshot::channel();
        _ = self.ops.send(LedgerOp::Admit(loaded, applicant, reply));
        answer
    }

    pub async fn record_stop(&self) {
        let (reply, written) = oneshot::channel();
        _ = self.ops.send(LedgerOp::Stop(reply));
        _ = written.await;
    }
}
