//! Leader election by a Lease, in client-go's way and with its timings.
//!
//! kube-lease-manager is not used: it holds `renewTime` against the local clock, and does not say
//! until when its holder may act.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;
use tokio::time::{sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use super::{ApiError, Change, Cluster, Fence, KindName, Query, Request, Watch, host_name};
use crate::rule::Instance;

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(15);
/// How long the leader may act after it sent a renewal that succeeded.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// Short enough that one request which hangs does not cost the lease.
const REQUEST_TIME: Duration = Duration::from_secs(4);

pub struct Election {
    cluster: Arc<Cluster>,
    name: String,
    /// The Lease as last seen, and since when it has been so, by our own clock.
    seen: Option<(Lease, Instant)>,
    complaint: Option<String>,
}

impl Election {
    pub fn new(cluster: Arc<Cluster>, instance: &Instance) -> Self {
        Self { cluster, name: instance.object_name("leader"), seen: None, complaint: None }
    }

    /// Returns as the leader. Calls `on_standby` each time it finds another in charge.
    pub async fn acquire(&mut self, on_standby: impl Fn()) -> Arc<Fence> {
        let leases = KindName { api_version: "coordination.k8s.io/v1".to_owned(), kind: "Lease".to_owned() };
        let mut watch =
            Watch::start(self.cluster.clone(), leases, Query::named(self.cluster.host_namespace(), &self.name), None);
        let mut announced = None;
        loop {
            let sent = Instant::now();
            let mut next_try = sent + RETRY;
            match self.claim().await {
                Some(true) => return Arc::new(Fence::new(sent + RENEW_DEADLINE)),
                Some(false) => {
                    if announced.replace(self.holder().to_owned()).as_deref() != Some(self.holder()) {
                        info!(leader = crate::text::line(self.holder()), "standing by");
                    }
                    next_try = self.expiry().map_or(next_try, |expiry| expiry.min(next_try));
                    on_standby();
                }
                None => {}
            }
            // The watch makes a hand-over immediate, and the timer covers for a watch that is down.
            let change = async {
                while matches!(watch.next().await, Some(Change::Trouble(_) | Change::Following | Change::Listing(_))) {}
            };
            _ = timeout_at(next_try, change).await;
        }
    }

    /// Renews, and returns once the lease is lost or may be.
    pub async fn hold(&mut self, fence: &Fence) {
        let mut sent = Instant::now();
        while fence.is_open() {
            let renewal = async {
                sleep_until(sent + RETRY).await;
                sent = Instant::now();
                self.claim().await
            };
            match timeout_at(fence.until(), renewal).await {
                Ok(Some(true)) => fence.extend(sent + RENEW_DEADLINE),
                Ok(Some(false)) | Err(_) => fence.close(),
                Ok(None) => {}
            }
        }
    }

    /// Lets a standby take over at once. The fence must be closed.
    pub async fn resign(&mut self) -> Result<(), ApiError> {
        loop {
            let Some(mut lease) = self.read().await?.filter(|_| self.holder() == host_name()) else { return Ok(()) };
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.write(&lease).await {
                // A renewal was still under way.
                Err(error) if error.is_conflict() => {}
                written => return written,
            }
        }
    }

    /// Whether we hold the lease now. `None` if that is not known.
    async fn claim(&mut self) -> Option<bool> {
        let claimed = timeout(REQUEST_TIME, self.try_claim()).await;
        match claimed.unwrap_or_else(|_| Err(ApiError::Unreachable(format!("timed out after {REQUEST_TIME:?}")))) {
            Ok(is_ours) => {
                self.complaint = None;
                return Some(is_ours);
            }
            Err(error) if error.is_conflict() => {}
            Err(error) if self.complaint.replace(error.to_string()) == Some(error.to_string()) => {}
            Err(error) => warn!(lease = self.name, %error, "cannot reach the lease; trying again"),
        }
        None
    }

    async fn try_claim(&mut self) -> Result<bool, ApiError> {
        if let Some((lease, _)) = self.seen.as_ref().filter(|_| self.holder() == host_name()) {
            match self.write(&self.taken(lease.clone())).await {
                Err(error) if error.is_conflict() || error.is_gone() => {}
                renewed => return renewed.map(|()| true),
            }
        }
        // If the Lease was deleted, its last holder may still be acting.
        let lease = self.read().await?;
        if !["", host_name()].contains(&self.holder()) && self.expiry().is_some_and(|expiry| Instant::now() < expiry) {
            return Ok(false);
        }
        self.write(&self.taken(lease.unwrap_or_default())).await.map(|()| true)
    }

    fn taken(&self, mut lease: Lease) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_deref() != Some(host_name()) {
            let lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            *spec = LeaseSpec { acquire_time: now.clone(), lease_transitions, ..LeaseSpec::default() };
        }
        spec.holder_identity = Some(host_name().to_owned());
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
        lease
    }

    fn holder(&self) -> &str {
        self.seen.as_ref().and_then(|(lease, _)| lease.spec.as_ref()?.holder_identity.as_deref()).unwrap_or_default()
    }

    fn expiry(&self) -> Option<Instant> {
        self.seen.as_ref().map(|(_, since)| *since + DURATION)
    }

    async fn read(&mut self) -> Result<Option<Lease>, ApiError> {
        match self.cluster.send_at_once(Request::get(format!("{}/{}", self.collection(), self.name))).await {
            Err(error) if error.is_gone() => Ok(None),
            reply => self.note(&reply?).map(Some),
        }
    }

    async fn write(&mut self, lease: &Lease) -> Result<(), ApiError> {
        let body = serde_json::to_value(lease)?;
        let request = match lease.metadata.resource_version {
            Some(_) => Request::replace(format!("{}/{}", self.collection(), self.name), &body),
            None => Request::create(self.collection(), &body),
        };
        let reply = self.cluster.send_at_once(request).await?;
        self.note(&reply).map(drop)
    }

    fn note(&mut self, reply: &[u8]) -> Result<Lease, ApiError> {
        let lease: Lease = serde_json::from_slice(reply)?;
        let unchanged = self.seen.as_ref().filter(|(known, _)| known.spec == lease.spec);
        self.seen = Some((lease.clone(), unchanged.map_or_else(Instant::now, |(_, since)| *since)));
        Ok(lease)
    }

    fn collection(&self) -> String {
        format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
            crate::text::url_encoded(self.cluster.host_namespace())
        )
    }
}
