//! Waiting on conditions.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Reached only by a test that fails, so it can be generous to a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` finds something.
pub async fn until<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    poll_for(PATIENCE, what, probe).await
}

/// For what needs a large plugin. The host compiles one at low priority, so busy tests leave it little of a core.
pub async fn until_compiled<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    poll_for(5 * PATIENCE, what, probe).await
}

async fn poll_for<T>(patience: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(started.elapsed() < patience, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Holds replies or requests back until a test opens it.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn pass(&self) {
        self.0.subscribe().wait_for(|open| *open).await.unwrap();
    }
}
