//! Sends Events in the background, at a bounded rate. No cleanup waits for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::cluster::{Cluster, Event};
use crate::throttle::Throttle;

const BURST: u32 = 100;
const INTERVAL: Duration = Duration::from_millis(200);

/// A team gets one part in so many of that.
const TEAM_PART: u32 = 5;

pub struct EventRecorder {
    cluster: Arc<Cluster>,
    sending: TaskTracker,
    /// By namespace for a team's rule, so that no team uses up the others' share.
    events: Mutex<HashMap<Option<String>, Throttle>>,
    complaints: Arc<Mutex<Throttle>>,
}

impl EventRecorder {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let now = Instant::now();
        Self {
            cluster,
            sending: TaskTracker::new(),
            events: Mutex::default(),
            complaints: Arc::new(Mutex::new(Throttle::new(1, Duration::from_secs(60), now))),
        }
    }

    /// Drops the Event if too many were sent lately, or are still on their way. The log says the same in any case.
    pub fn record(&self, is_for_a_team: bool, event: Event) {
        if self.sending.len() >= BURST as usize
            || !self.has_share(event.target.namespace.clone().filter(|_| is_for_a_team))
        {
            return;
        }
        let (cluster, complaints) = (self.cluster.clone(), self.complaints.clone());
        self.sending.spawn(async move {
            // A namespace that is being deleted refuses them all.
            if let Err(error) = cluster.announce(&event).await
                && admits(&complaints)
            {
                tracing::warn!(object = %event.target, %error, "cannot create an Event");
            }
        });
    }

    fn has_share(&self, team: Option<String>) -> bool {
        let (now, part) = (Instant::now(), if team.is_some() { TEAM_PART } else { 1 });
        let mut shares = self.events.lock();
        if !shares.contains_key(&team) {
            shares.retain(|_, share| !share.is_idle(now));
        }
        shares.entry(team).or_insert_with(|| Throttle::new(BURST / part, INTERVAL * part, now)).admits(now)
    }

    pub async fn flush(&self) {
        self.sending.close();
        self.sending.wait().await;
    }
}

fn admits(throttle: &Mutex<Throttle>) -> bool {
    throttle.lock().admits(Instant::now())
}
