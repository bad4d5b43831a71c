//! What the running evaluation has spent.
//!
//! The interpreter passes no state to a function. An evaluation stays on its thread, so the count is kept there.

use std::cell::Cell;

/// One unit is one value, or 64 bytes of text.
const LIMIT: u64 = 200_000;

thread_local! {
    static SPENT: Cell<u64> = const { Cell::new(0) };
    static IS_TRUSTED: Cell<bool> = const { Cell::new(false) };
}

pub fn begin(is_trusted: bool) {
    SPENT.set(0);
    IS_TRUSTED.set(is_trusted);
}

/// Whether an administrator wrote the expression, and not a team.
pub fn is_trusted() -> bool {
    IS_TRUSTED.get()
}

pub fn spend(units: u64) -> Result<(), String> {
    SPENT.set(SPENT.get().saturating_add(units));
    check()
}

pub fn check() -> Result<(), String> {
    if SPENT.get() > LIMIT { Err(format!("it is over the CEL cost limit of {LIMIT}")) } else { Ok(()) }
}
