//! Keeps one team's CEL from taking the host's threads. The cost limit bounds one evaluation, and not their number.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A team computes for at most one part in so many of the time.
const PARTS: u32 = 5;
/// How far it may run ahead of that.
const BURST: Duration = Duration::from_millis(200);

/// The default sets no limit. Clones share theirs.
#[derive(Debug, Clone, Default)]
pub struct Pace(Option<Arc<Share>>);

#[derive(Debug)]
struct Share {
    paid_until: Mutex<Instant>,
    turn: tokio::sync::Mutex<()>,
}

impl Pace {
    pub fn limited() -> Self {
        Self(Some(Arc::new(Share { paid_until: Mutex::new(Instant::now()), turn: Default::default() })))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// Lets one of a team's tasks run at a time. Otherwise each would take a thread to wait in [`Self::run`].
    pub async fn in_turns(self, mut task: impl Future<Output = ()> + Unpin) {
        let Some(share) = &self.0 else { return task.await };
        loop {
            let turn = share.turn.lock().await;
            if futures::poll!(&mut task).is_ready() {
                return;
            }
            drop(turn);
            futures::pending!();
        }
    }

    /// Under a limit, only the calling task waits: its thread's other tasks move to another.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(share) = &self.0 else { return work() };
        tokio::task::block_in_place(|| {
            let mut paid_until = share.paid_until.lock();
            std::thread::sleep(paid_until.saturating_duration_since(Instant::now() + BURST));
            let (started, result) = (Instant::now(), work());
            *paid_until = started.max(*paid_until) + started.elapsed() * PARTS;
            result
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_go_on_while_a_team_computes() {
        let ((began, has_begun), (finish, may_finish)) = (tokio::sync::oneshot::channel(), std::sync::mpsc::channel());
        let team = tokio::spawn(async move {
            Pace::limited().run(|| began.send(()).is_ok() && may_finish.recv_timeout(Duration::from_secs(60)).is_ok())
        });
        has_begun.await.unwrap();
        tokio::spawn(async move { finish.send(()) });
        assert!(team.await.unwrap());
    }
}
