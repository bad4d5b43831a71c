//! Keeps the ledger for the host: one task writes it, and another finds the claims that can go.

mod handle;
mod pruner;
mod update;
mod writer;

pub use handle::LedgerHandle;
pub use pruner::prune;
pub use writer::LedgerWriter;
