//! Runs a controller for each term as leader.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{SetOnce, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::admin::Readiness;
use super::standby;
use crate::capability::Backends;
use crate::catalog::Catalog;
use crate::cluster::{Cluster, Election, Fence, LedgerStore, host_name};
use crate::controller::{Controller, HostInfo};
use crate::metrics::METRICS;

const DRAIN: Duration = Duration::from_secs(25);
/// A standby must have the lease within 3 s of a SIGTERM, and repeats what is cut short.
const LEADERS_DRAIN: Duration = Duration::from_millis(1500);
const RESIGN_TIME: Duration = Duration::from_secs(2);

/// What each term as leader starts from.
pub struct Host {
    pub info: HostInfo,
    pub catalogs: watch::Receiver<Arc<Catalog>>,
    pub readiness: Arc<Readiness>,
    pub plugin_dir: PathBuf,
    pub drain_timeout: Option<Duration>,
}

impl Host {
    pub async fn act_alone(&self, cluster: Arc<Cluster>) -> Result<()> {
        self.act(cluster, DRAIN).await
    }

    pub async fn stand_for_election(&self, cluster: Arc<Cluster>) -> Result<()> {
        let mut election = Election::new(cluster.clone(), &self.info.site.instance);
        let mut result = Ok(());
        while let Some(fence) =
            self.readiness.draining.run_until_cancelled(self.stand_by(&mut election, &cluster)).await
        {
            info!(identity = host_name(), "leading");
            let ended = tokio::select! {
                () = election.hold(&fence) => None,
                ended = self.act(Arc::new(cluster.behind(fence.clone())), LEADERS_DRAIN) => Some(ended),
            };
            fence.close();
            METRICS.leader.set(0);
            match ended {
                Some(ended) => {
                    result = ended;
                    break;
                }
                None => warn!("the lease may have run out; all work has stopped"),
            }
        }
        if !matches!(tokio::time::timeout(RESIGN_TIME, election.resign()).await, Ok(Ok(()))) {
            warn!("cannot give up the lease; it will run out by itself");
        }
        result
    }

    /// Returns as the leader.
    async fn stand_by(&self, election: &mut Election, cluster: &Arc<Cluster>) -> Arc<Fence> {
        let (store, leader_seen) = (LedgerStore::new(cluster.clone(), self.info.site.instance.clone()), SetOnce::new());
        let vet = async {
            leader_seen.wait().await;
            standby::vet(&store, self.catalogs.clone(), &self.readiness).await
        };
        let fence = tokio::select! {
            fence = election.acquire(|| _ = leader_seen.set(())) => fence,
            never = vet => match never {},
        };
        self.readiness.set_objection(None);
        fence
    }

    async fn act(&self, cluster: Arc<Cluster>, default_drain: Duration) -> Result<()> {
        METRICS.leader.set(1);
        let draining = &self.readiness.draining;
        let backends = Arc::new(Backends::new(cluster.clone(), self.plugin_dir.clone()));
        let start = Controller::start(cluster, backends.clone(), self.info.clone(), self.catalogs.clone(), draining);
        let Some(controller) = draining.run_until_cancelled(start).await else { return Ok(()) };
        let (started, readiness) = (controller.started(), self.readiness.clone());
        let _announcing = AbortOnDropHandle::new(crate::task::spawn("start-up", async move {
            started.await;
            readiness.set_started();
        }));
        let ended = controller.run(self.drain_timeout.unwrap_or(default_drain)).await;
        backends.settle().await;
        ended
    }
}
