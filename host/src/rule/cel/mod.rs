//! CEL expressions, and the templates that hold them.

mod analysis;
mod config;
mod escape;
mod expression;
mod library;
mod lint;
mod meter;
mod scope;
mod template;
#[cfg(test)]
mod tests;
mod warnings;

pub use config::ConfigTemplate;
pub use escape::is_url;
pub use expression::Expression;
pub use scope::{Scope, Variables};
pub use template::Template;
pub use warnings::cel_warnings;
