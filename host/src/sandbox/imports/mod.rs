//! The host's side of everything that a guest imports.

pub mod calls;
mod cel;
mod guest_log;
mod http;
mod plugin;
mod started;
mod state;
mod tcp;
mod wasi_http;

use wasmtime::component::{HasSelf, Linker};

pub use state::State;

use super::bindings::Plugin;

pub fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasi_http::add_to_linker(linker)?;
    Plugin::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}
