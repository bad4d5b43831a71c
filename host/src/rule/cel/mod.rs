//! CEL expressions, and the templates that hold them.

mod escape;
mod expression;
mod lint;
mod meter;
mod template;

pub use escape::is_url;
pub use expression::{Expression, Scope};
pub use template::{ConfigTemplate, Template};
