//! Background tasks that may not die unnoticed.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::LazyLock;

use futures::FutureExt;
use tokio::sync::SetOnce;
use tokio::task::JoinHandle;

static FIRST_DEATH: LazyLock<SetOnce<&'static str>> = LazyLock::new(SetOnce::new);

/// If `work` panics, the host exits, since a restart is better than a host that only looks healthy.
pub async fn vital<T>(name: &'static str, work: impl Future<Output = T>) -> T {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        _ = FIRST_DEATH.set(name);
        resume_unwind(panic)
    })
}

pub fn spawn<T: Send + 'static>(name: &'static str, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(vital(name, work))
}

/// Ends, with the task's name, when a vital task has panicked.
pub async fn first_death() -> &'static str {
    FIRST_DEATH.wait().await
}

#[cfg(test)]
mod tests {
    #[tokio::test(start_paused = true)]
    async fn a_panic_is_noticed_and_an_abort_is_not() {
        super::spawn("aborted", std::future::pending::<()>()).abort();
        let noticed = async || tokio::time::timeout(std::time::Duration::from_secs(1), super::first_death()).await.ok();
        assert_eq!(noticed().await, None);
        drop(super::spawn("doomed", async { panic!("on purpose") }));
        assert_eq!(noticed().await, Some("doomed"));
    }
}
