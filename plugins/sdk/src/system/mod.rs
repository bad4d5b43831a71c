//! What a plugin has in place of an operating system, which wasm32-unknown-unknown lacks.

pub mod clock;
pub mod hints;
