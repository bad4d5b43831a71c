//! Runs plugins. The only module that names wasmtime.

pub mod call_cost;
mod clock;
mod compile;
mod config;
mod config_schema;
mod contract;
mod description;
mod engines;
mod imports;
mod instance;
mod inventory;
mod limits;
mod link_error;
mod plugin;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;
use wasmtime::component::Component;

pub use clock::CpuShare;
pub use compile::compiler;
pub use config::Config;
pub use description::Description;
pub use imports::calls::{
    AttemptContext, CallError, Capabilities, Collection, ErrorKind, HttpRequest, HttpResponse, KubeCall, KubeRequest,
    LiveRead, SqlRequest, TcpAction, TcpRequest,
};
pub use inventory::InventoryPage;
#[cfg(test)]
pub use plugin::Exports;
pub use plugin::Plugin;

use compile::cache::Cache;
use compiler::{Compiler, Effort};
use engines::Engines;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "plugin",
        imports: {
            "epilogue:plugin/attempt.object": async | trappable,
            "epilogue:plugin/kubernetes": async | trappable,
            "epilogue:plugin/http": async | trappable,
            "epilogue:plugin/sql": async | trappable,
            "epilogue:plugin/tcp": async | trappable,
            default: trappable,
        },
        exports: { default: async },
    });
}

/// The engines and the host's imports, set up once.
pub struct Sandbox {
    engines: Arc<Engines>,
    compiler: Compiler,
    cache: Option<Cache>,
}

impl Sandbox {
    pub fn new(cache_dir: Option<&Path>, effort: Effort) -> Result<Self> {
        let engines = Arc::new(Engines::new()?);
        let cache = cache_dir.map(|directory| Cache::new(directory, engines.plain()));
        Ok(Self { engines, compiler: Compiler::new(effort, cache_dir), cache })
    }

    /// Compiles a plugin, and runs it once so that a mismatch shows now and not at a deletion.
    /// `digest` must be that of `wasm`, since it is the key to the cache.
    pub async fn load(self: &Arc<Self>, wasm: Arc<[u8]>, digest: String) -> Result<Plugin> {
        let component = self.component(wasm, &digest).await?;
        let code = self.engines.link(&component)?;
        let (description, memory_at_start) = code.describe().await?;
        Plugin::new(Box::new(code), description, memory_at_start, digest)
    }

    async fn component(self: &Arc<Self>, wasm: Arc<[u8]>, digest: &str) -> Result<Component> {
        let (sandbox, key, is_large) = (self.clone(), digest.to_owned(), compiler::is_large(&wasm));
        let cached = move || sandbox.engines.install(&sandbox.cache.as_ref()?.get(&key)?, is_large).ok();
        if let Some(component) = spawn_blocking(cached).await? {
            return Ok(component);
        }
        tracing::debug!(digest, bytes = wasm.len(), "compiling a plugin");
        let code = self.compiler.compile(self.engines.plain(), wasm).await?;
        let (sandbox, key) = (self.clone(), digest.to_owned());
        spawn_blocking(move || {
            sandbox.cache.iter().for_each(|cache| cache.put(&key, &code));
            Ok(sandbox.engines.install(&code, is_large)?)
        })
        .await?
    }
}
