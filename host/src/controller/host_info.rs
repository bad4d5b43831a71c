//! What stays the same for as long as the host runs.

use std::sync::Arc;
use std::time::Duration;

use crate::audit::AuditLog;
use crate::catalog::RuleObjects;
use crate::cluster::{Cluster, LedgerStore};
use crate::ledger::Requests;
use crate::rule::Site;

#[derive(Clone)]
pub struct HostInfo {
    pub site: Site,
    /// The ledger's last request from before this host started.
    pub baseline: u64,
    pub resync_interval: Duration,
    /// How many files and sockets the process may have open.
    pub open_files: usize,
    pub audit_log: Option<AuditLog>,
    /// With `--cluster-rules`.
    pub rule_objects: Option<RuleObjects>,
}

impl HostInfo {
    /// Reads the ledger, to tell the requests that are meant for this host from earlier ones.
    pub async fn learn(cluster: Arc<Cluster>, site: Site, resync_interval: Duration, open_files: usize) -> Self {
        let baseline = match LedgerStore::new(cluster, site.instance.clone()).read_patiently().await {
            Ok(stored) => stored.map_or(0, |stored| stored.ledger.requests.serial),
            Err(_) => Requests::serial_at(jiff::Timestamp::now()),
        };
        Self { site, baseline, resync_interval, open_files, audit_log: None, rule_objects: None }
    }
}
