//! The time until which a leader may act.

use parking_lot::Mutex;
use tokio::time::Instant;

/// Asked before each request, since a process that was stopped wakes its timers in no fixed order.
/// Once closed it stays so: a new term gets a new fence.
#[derive(Debug)]
pub struct Fence {
    until: Mutex<Instant>,
}

impl Fence {
    pub fn new(until: Instant) -> Self {
        Self { until: Mutex::new(until) }
    }

    pub fn until(&self) -> Instant {
        *self.until.lock()
    }

    pub fn is_open(&self) -> bool {
        Instant::now() < self.until()
    }

    pub fn extend(&self, new: Instant) {
        let mut until = self.until.lock();
        if Instant::now() < *until {
            *until = new;
        }
    }

    pub fn close(&self) {
        self.extend(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_late_renewal_does_not_reopen_it() {
        let later = Instant::now() + Duration::from_secs(3600);
        let fence = Fence::new(later);
        assert!(fence.is_open());
        fence.close();
        fence.extend(later);
        assert!(!fence.is_open());
    }
}
