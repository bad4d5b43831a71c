//! Shares the host's threads between guests that compute without pause.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::ready;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmtime::Engine;

/// How long a guest may compute before it has to yield.
const SLICE: Duration = Duration::from_millis(5);

/// Advances the engines' epochs while any guest runs. It has a thread of its own, because the
/// guests that it interrupts may occupy all of Tokio's.
pub struct Ticker {
    thread: Thread,
    /// One reference for the ticker, and one for each running guest.
    users: Arc<()>,
}

impl Ticker {
    pub fn start(engines: Vec<Engine>) -> std::io::Result<Self> {
        let users = Arc::new(());
        let watched = Arc::downgrade(&users);
        let handle = thread::Builder::new().name("epoch".to_owned()).spawn(move || tick(&engines, &watched))?;
        Ok(Self { thread: handle.thread().clone(), users })
    }

    /// Ticks until the result is dropped.
    pub fn keep_ticking(&self) -> Arc<()> {
        let user = self.users.clone();
        self.thread.unpark();
        user
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.users = Arc::new(());
        self.thread.unpark();
    }
}

fn tick(engines: &[Engine], users: &Weak<()>) {
    loop {
        match users.strong_count() {
            0 => return,
            1 => thread::park(),
            _ => {
                thread::sleep(SLICE);
                engines.iter().for_each(Engine::increment_epoch);
            }
        }
    }
}

/// Holds one rule's busy guests to about one thread between them.
///
/// Yielding is not enough: behind 32 spinning guests, every other task would wait 32 slices each
/// time it wakes.
#[derive(Default)]
pub struct CpuShare {
    /// When the time that these guests have used will have passed.
    paid_until: Mutex<Option<Instant>>,
}

impl CpuShare {
    pub(super) async fn run<T>(&self, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        let mut turn: Option<Pin<Box<tokio::time::Sleep>>> = None;
        poll_fn(|context| {
            if let Some(sleep) = &mut turn {
                ready!(sleep.as_mut().poll(context));
                turn = None;
            }
            let started = Instant::now();
            let progress = guest.as_mut().poll(context);
            let busy = started.elapsed();
            if progress.is_pending() && busy >= SLICE / 4 {
                turn = Some(Box::pin(tokio::time::sleep_until(self.charge(started, busy).into())));
            }
            progress
        })
        .await
    }

    fn charge(&self, started: Instant, busy: Duration) -> Instant {
        let mut paid_until = self.paid_until.lock();
        let from = paid_until.map_or(started, |until| until.max(started));
        *paid_until.insert(from + busy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guests_that_ran_side_by_side_take_turns() {
        let (cpu_share, start) = (CpuShare::default(), Instant::now());
        assert_eq!(cpu_share.charge(start, SLICE), start + SLICE);
        assert_eq!(cpu_share.charge(start, SLICE), start + 2 * SLICE);
        assert_eq!(cpu_share.charge(start + 10 * SLICE, SLICE), start + 11 * SLICE);
    }
}
