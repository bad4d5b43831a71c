//! What stays the same for as long as the host runs.

use std::sync::Arc;
use std::time::Duration;

use crate::catalog::Catalog;
use crate::cluster::{Cluster, LedgerStore};
use crate::ledger::{Ledger, Requests};
use crate::rule::{Rule, Site};

#[derive(Clone)]
pub struct HostInfo {
    pub site: Site,
    /// The ledger's last request from before this host started.
    pub baseline: u64,
    pub resync_interval: Duration,
}

impl HostInfo {
    /// Reads the ledger, to tell the requests that are meant for this host from earlier ones.
    pub async fn learn(cluster: Arc<Cluster>, site: Site, resync_interval: Duration) -> Self {
        let baseline = match LedgerStore::new(cluster, site.instance.clone()).read_patiently().await {
            Ok(stored) => stored.map_or(0, |stored| stored.ledger.requests.serial),
            Err(_) => Requests::serial_at(jiff::Timestamp::now()),
        };
        Self { site, baseline, resync_interval }
    }

    pub(super) fn rules_in_force(&self, catalog: &Catalog, ledger: &Ledger) -> Vec<Rule> {
        let is_halted = |rule: &Rule| ledger.controls(&rule.name, self.baseline).halted;
        ledger.rules_in_force(&catalog.written(), &self.site.instance, is_halted)
    }
}
