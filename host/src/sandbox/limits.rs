//! How much of the host one instance may use.

use wasmtime::ResourceLimiter;

use crate::rule::Size;

pub const STACK_BYTES: usize = 1 << 20;
/// In one table. The same in the pool, which needs a limit, as outside it.
pub const TABLE_ELEMENTS: usize = 1 << 20;
/// The most data that a guest may pass to the host in one call.
pub const CALL_BYTES: usize = 16 << 20;
/// WASI streams, pollables and the like, which live in the host's memory.
pub const HANDLES: usize = 2000;
pub const RANDOM_BYTES: u64 = 1 << 20;
/// Further requests wait for their turn. `http.start` refuses one while so many of its own are open.
pub const REQUESTS_AT_ONCE: usize = 8;
/// The HTTP bodies that the host holds for an instance: requests not yet answered, and replies not yet read.
pub const BODY_BYTES: usize = 32 << 20;
/// What one handle can hold, as headers or as a piece of a body.
pub const HEADER_BYTES: usize = 64 << 10;
/// A method, or a host and port.
pub const NAME_BYTES: usize = 1 << 10;
pub const CHUNK_BYTES: usize = 64 << 10;

/// A limit that a guest ran into.
#[derive(Debug, thiserror::Error)]
pub enum Exceeded {
    #[error("the plugin needs more than {0} of memory; see limits.memory")]
    Memory(Size),
    #[error("the plugin wrote more than the limit of {0} lines or {1} to the log")]
    Log(usize, Size),
    #[error(
        "the plugin holds more than {HANDLES} WASI handles; in JavaScript, timers take them, and so does `fetch` \
         unless it is the current SDK's; update the SDK, or use `send`"
    )]
    Handles,
}

/// Counts all of an instance's memories and tables against one limit.
pub struct MemoryBudget {
    limit: Size,
    used: u64,
}

impl MemoryBudget {
    pub fn new(limit: Size) -> Self {
        Self { limit, used: 0 }
    }

    pub fn used(&self) -> Size {
        Size(self.used)
    }

    /// Traps at the limit: a guest that is merely refused memory dies without a message.
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limit.0 { Err(Exceeded::Memory(self.limit).into()) } else { Ok(true) }
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))?;
        Ok(desired <= TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        256
    }

    /// Each reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        8
    }
}
