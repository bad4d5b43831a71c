//! Sends Events in the background, at a bounded rate. No cleanup waits for one.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::cluster::{Cluster, Event};
use crate::throttle::Throttle;

const BURST: u32 = 100;
const INTERVAL: Duration = Duration::from_millis(200);

pub struct EventRecorder {
    cluster: Arc<Cluster>,
    sending: TaskTracker,
    events: Mutex<Throttle>,
    complaints: Arc<Mutex<Throttle>>,
}

impl EventRecorder {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let now = Instant::now();
        Self {
            cluster,
            sending: TaskTracker::new(),
            events: Mutex::new(Throttle::new(BURST, INTERVAL, now)),
            complaints: Arc::new(Mutex::new(Throttle::new(1, Duration::from_secs(60), now))),
        }
    }

    /// Drops the Event if too many were sent lately, or are still on their way. The log says the same in any case.
    pub fn record(&self, event: Event) {
        if self.sending.len() >= BURST as usize || !admits(&self.events) {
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

    pub async fn flush(&self) {
        self.sending.close();
        self.sending.wait().await;
    }
}

fn admits(throttle: &Mutex<Throttle>) -> bool {
    throttle.lock().admits(Instant::now())
}
