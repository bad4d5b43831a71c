//! Hands out permits in turn to the cleanup that has waited longest and to the youngest one.
//!
//! A new deletion thus does not queue behind thousands that will never finish, and none of those starves.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::Instant;

/// When a cleanup's object was deleted, which is known to the second, and when the host saw that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Birth(pub Timestamp, pub Instant);

pub struct FairQueue {
    pub permits: Arc<Semaphore>,
    waiters: Arc<Mutex<Waiters>>,
}

#[derive(Default)]
struct Waiters {
    last_ticket: u64,
    by_ticket: BTreeMap<u64, Birth>,
    by_birth: BTreeMap<(Birth, u64), oneshot::Sender<OwnedSemaphorePermit>>,
    is_served: bool,
    youngest_is_next: bool,
}

/// Leaves the queue when it is dropped.
struct Ticket<'a>(&'a Mutex<Waiters>, u64);

impl FairQueue {
    pub fn new(permits: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(permits)), waiters: Arc::default() }
    }

    pub fn try_acquire(&self) -> Option<OwnedSemaphorePermit> {
        self.waiters.lock().by_ticket.is_empty().then(|| self.permits.clone().try_acquire_owned().ok())?
    }

    /// Cancel-safe.
    pub async fn acquire(&self, birth: Birth) -> Option<OwnedSemaphorePermit> {
        if let Some(permit) = self.try_acquire() {
            return Some(permit);
        }
        let (sender, permit) = oneshot::channel();
        let _ticket = {
            let mut waiters = self.waiters.lock();
            waiters.last_ticket += 1;
            let ticket = waiters.last_ticket;
            waiters.by_ticket.insert(ticket, birth);
            waiters.by_birth.insert((birth, ticket), sender);
            if !std::mem::replace(&mut waiters.is_served, true) {
                crate::task::spawn("queue", serve(self.permits.clone(), self.waiters.clone()));
            }
            Ticket(&self.waiters, ticket)
        };
        permit.await.ok()
    }
}

/// A task of its own, so that a waiter which is busy with something else holds up nobody.
async fn serve(permits: Arc<Semaphore>, waiters: Arc<Mutex<Waiters>>) {
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let mut waiters = waiters.lock();
        let ticket = match waiters.youngest_is_next {
            true => waiters.by_birth.last_key_value().map(|((_, ticket), _)| *ticket),
            false => waiters.by_ticket.first_key_value().map(|(ticket, _)| *ticket),
        };
        waiters.youngest_is_next ^= true;
        if let Some(sender) = ticket.and_then(|ticket| waiters.remove(ticket)) {
            _ = sender.send(permit);
        }
        if waiters.by_ticket.is_empty() {
            waiters.is_served = false;
            return;
        }
    }
}

impl Waiters {
    fn remove(&mut self, ticket: u64) -> Option<oneshot::Sender<OwnedSemaphorePermit>> {
        let birth = self.by_ticket.remove(&ticket)?;
        self.by_birth.remove(&(birth, ticket))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(self.1);
    }
}
