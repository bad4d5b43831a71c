//! A token bucket that never waits.

use std::time::Duration;

use tokio::time::Instant;

/// Lets a burst through, and after it one thing per interval.
pub struct Throttle {
    interval: Duration,
    burst: u32,
    /// When everything let through so far will have been paid for.
    paid_until: Instant,
}

impl Throttle {
    pub fn new(burst: u32, interval: Duration, now: Instant) -> Self {
        Self { interval, burst, paid_until: now }
    }

    pub fn admits(&mut self, now: Instant) -> bool {
        let paid_until = self.paid_until.max(now) + self.interval;
        let admitted = paid_until <= now + self.interval * self.burst;
        if admitted {
            self.paid_until = paid_until;
        }
        admitted
    }

    /// Whether it is as good as new.
    pub fn is_idle(&self, now: Instant) -> bool {
        self.paid_until <= now
    }

    /// How long until it admits one more.
    pub fn delay(&self, now: Instant) -> Duration {
        (self.paid_until + self.interval).saturating_duration_since(now + self.interval * self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_one_per_interval() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut throttle = Throttle::new(3, second, start);
        let mut admitted = |now| (0..10).filter(|_| throttle.admits(now)).count();
        assert_eq!([admitted(start), admitted(start + second), admitted(start + 60 * second)], [3, 1, 3]);
        assert_eq!([60, 62].map(|seconds| throttle.delay(start + seconds * second)), [second, Duration::ZERO]);
    }
}
