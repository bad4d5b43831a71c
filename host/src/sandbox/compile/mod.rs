//! From a WebAssembly file to native code.

pub mod cache;
mod child;
pub mod compiler;
mod functions;
mod progress;
pub mod wrap;

/// Whether compiling it takes seconds and hundreds of MiB, as for a guest that brings an interpreter.
pub fn is_large(wasm: &[u8]) -> bool {
    wasm.len() > 1 << 20
}
