//! Runs plugins. The only module that names wasmtime.

mod calls;
mod clock;
mod description;
mod guest_log;
mod imports;
mod limits;
mod plugin;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine};

pub use calls::{Briefing, CallError, Capabilities, Collection, ErrorKind, HttpRequest, HttpResponse, KubeCall};
pub use clock::Pace;
pub use description::Description;
pub use plugin::Plugin;

use clock::Ticker;
use imports::State;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "plugin",
        imports: {
            "epilogue:plugin/kubernetes": async | trappable,
            "epilogue:plugin/http": async | trappable,
            default: trappable,
        },
        exports: { default: async },
    });
}

/// The engine and the host's imports, set up once.
pub struct Sandbox {
    linker: Linker<State>,
    ticker: Arc<Ticker>,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let engine = Engine::new(Config::new().epoch_interruption(true).max_wasm_stack(limits::STACK_BYTES))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        Ok(Self { linker, ticker: Arc::new(Ticker::start(engine)?) })
    }

    /// Compiles a plugin, and runs it once so that a mismatch shows now and not at a deletion.
    pub async fn load(self: &Arc<Self>, wasm: Arc<[u8]>, digest: String) -> Result<Plugin> {
        let sandbox = self.clone();
        let linked =
            tokio::task::spawn_blocking(move || sandbox.compile(&wasm)).await.context("the compiler failed")??;
        Plugin::new(linked, self.ticker.clone(), digest).await
    }

    fn compile(&self, wasm: &[u8]) -> Result<bindings::PluginPre<State>> {
        let engine = self.linker.engine();
        let component = match wasm {
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => Component::new(engine, wrap_core_module(engine, wasm)?),
            [0, b'a', b's', b'm', ..] => Component::new(engine, wasm),
            _ => bail!("not a WebAssembly file"),
        };
        let component = component.map_err(anyhow::Error::from).context("damaged or incomplete WebAssembly")?;
        let linked = self.linker.instantiate_pre(&component).and_then(bindings::PluginPre::new);
        linked.map_err(misfit)
    }
}

/// Turns what `cargo build --target wasm32-unknown-unknown` wrote into a component.
fn wrap_core_module(engine: &Engine, module: &[u8]) -> Result<Vec<u8>> {
    wasmtime::Module::validate(engine, module)
        .map_err(anyhow::Error::from)
        .context("damaged or incomplete WebAssembly")?;
    let wrapped = wit_component::ComponentEncoder::default().module(module).and_then(|encoder| encoder.encode());
    wrapped.map_err(misfit)
}

fn misfit(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!(
        "does not fit this host: {cause:#}; build it against the world `plugin` of epilogue:plugin@0.1.0, as the SDK does"
    )
}
