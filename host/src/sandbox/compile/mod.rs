//! From a WebAssembly file to native code.

pub mod cache;
pub mod compiler;
pub mod wrap;
