//! Holds the outside resources against the objects that own them, from live lists.

mod leaks;
mod places;

pub use leaks::{Progress, Search};
pub use places::{Place, forecast, places_of_owners};
