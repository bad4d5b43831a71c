//! The Epilogue host. `docs/architecture.md` is the map of these modules.
//!
//! The stable interfaces are the command line, the rule format and the WIT, not this library.

mod allocator;
mod attempt;
mod audit;
mod capability;
mod cases;
mod catalog;
pub mod cli;
mod cluster;
mod controller;
mod daemon;
mod document;
mod ledger;
mod lifecycle;
mod metrics;
mod object;
mod oci;
mod outcome;
mod pace;
mod permission;
mod reply_budget;
mod resources;
mod rule;
mod sandbox;
mod task;
mod text;
mod throttle;

#[doc(hidden)]
pub use sandbox::call_cost::main as call_cost;
