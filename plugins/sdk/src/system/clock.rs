//! The host's clocks. In a plugin, `SystemTime::now` and `std::time::Instant::now` panic.

use std::time::{Duration, SystemTime};

/// The time of day. Compare it with `duration_since`, because `SystemTime::elapsed` panics too.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + source::since_epoch()
}

/// A reading of a clock that never goes back, for measuring time within one attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

impl Instant {
    /// Reads the clock.
    pub fn now() -> Self {
        Self(source::since_start())
    }

    /// The time that has passed since this reading.
    pub fn elapsed(self) -> Duration {
        source::since_start().saturating_sub(self.0)
    }
}

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
mod source {
    use std::time::Duration;

    // Two functions of WASI 0.2. The crate `wasip2` would put the whole of WASI's types in every plugin.
    wit_bindgen::generate!({
        inline: "
            package wasi:clocks@0.2.0;
            interface wall-clock { record datetime { seconds: u64, nanoseconds: u32 } now: func() -> datetime; }
            interface monotonic-clock { type instant = u64; now: func() -> instant; }
            world epilogue-clock { import wall-clock; import monotonic-clock; }
        ",
    });

    pub fn since_epoch() -> Duration {
        let now = wasi::clocks::wall_clock::now();
        Duration::new(now.seconds, now.nanoseconds)
    }

    pub fn since_start() -> Duration {
        Duration::from_nanos(wasi::clocks::monotonic_clock::now())
    }
}

/// For a plugin's unit tests, which run natively.
#[cfg(not(target_arch = "wasm32"))]
#[allow(clippy::disallowed_methods)]
mod source {
    use std::sync::LazyLock;
    use std::time::{Duration, Instant, SystemTime};

    pub fn since_epoch() -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    pub fn since_start() -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }
}
