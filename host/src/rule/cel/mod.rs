//! CEL expressions, and the templates that hold them.

mod config;
mod escape;
mod expression;
mod lint;
mod meter;
mod template;

pub use config::ConfigTemplate;
pub use escape::is_url;
pub use expression::{Expression, Scope, Variables};
pub use template::Template;
