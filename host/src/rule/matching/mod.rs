//! Which objects a rule is about.

mod admission;
mod bounds;
mod built_in;
mod entry;
mod selector;

pub use admission::{condition_id, within_pattern};
pub use bounds::Bounds;
pub use built_in::{is_built_in_cluster_scoped, usual_plural};
pub use entry::{Fit, Match};
pub use selector::Selector;
