//! The client's own limit on requests, for a control plane that others need too.

use std::num::NonZeroU32;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::throttle::Throttle;

/// The queues take turns, so that a plugin's time does not run out behind a backlog of the host's.
#[derive(Debug, Clone, Copy)]
pub enum Queue {
    Adds,
    Plugins,
    Others,
}

/// A mutex serves those who wait in order, and one who gives up has used nothing.
pub struct RateLimit {
    queues: [Mutex<()>; 3],
    throttle: Mutex<Throttle>,
}

impl RateLimit {
    pub fn new(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        let throttle = Throttle::new(burst.get(), Duration::from_secs(1) / per_second.get(), Instant::now());
        Self { queues: Default::default(), throttle: Mutex::new(throttle) }
    }

    pub(super) async fn pass(&self, queue: Queue) {
        let _first_in_queue = self.queues[queue as usize].lock().await;
        let mut throttle = self.throttle.lock().await;
        while !throttle.admits(Instant::now()) {
            tokio::time::sleep(throttle.delay(Instant::now())).await;
        }
    }
}
