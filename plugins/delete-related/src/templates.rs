//! A config is checked twice: when its rule loads, and after its templates are expanded.

use epilogue_sdk::config::is_template;

/// Whether `{{ }}` in a string is yet to become something else.
#[derive(Clone, Copy, PartialEq)]
pub enum Templates {
    Pending,
    Expanded,
}

impl Templates {
    pub fn accepts(self, text: &str, is_valid: fn(&str) -> bool) -> bool {
        (self == Self::Pending && is_template(text)) || is_valid(text)
    }
}
