//! Where instances get their memory: from a small pool while it has room, and else from the system.
//!
//! Mapping and unmapping memory is most of what a small guest's instance costs. A pool alone would
//! not do, since one rule could take all its slots.

use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Result};

use super::bindings::PluginPre;
use super::clock::Ticker;
use super::imports::State;
use super::{imports, limits, link_error};

const POOL_SLOTS: u32 = 64;
/// With this many free, a plugin takes over another's slot rather than touch a new one.
const WARM_SLOTS: u32 = 16;
/// Enough for a wrapped module, with the adapter for WASI preview 1.
const CORE_INSTANCES_PER_SLOT: u32 = 8;
const TABLES_PER_SLOT: u32 = 4;
/// So much of what an instance wrote is wiped in place, and the rest goes back to the system.
const KEPT_BYTES: usize = 128 << 10;

pub struct Engines {
    plain: Linker<State>,
    /// Absent where the address space is too small for it.
    pooled: Option<Linker<State>>,
    slots: Arc<Semaphore>,
    pub ticker: Ticker,
}

/// One plugin's native code, linked to the host's imports.
pub struct Linked {
    pub engines: Arc<Engines>,
    pooled: Option<PluginPre<State>>,
    /// For a pooled plugin, this second copy is made when the pool first overflows.
    plain: OnceLock<PluginPre<State>>,
}

/// Room for one instance. It has to outlive the instance's store.
pub struct InstanceSlot<'a> {
    pub plugin: &'a PluginPre<State>,
    _in_pool: Option<OwnedSemaphorePermit>,
}

pub fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(limits::STACK_BYTES);
    // Only the compiler's process turns this on, so that no pool of threads stays in the host.
    config.parallel_compilation(false);
    config
}

pub fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(POOL_SLOTS).total_stacks(POOL_SLOTS);
    pool.total_memories(POOL_SLOTS).max_memories_per_component(1);
    pool.total_tables(POOL_SLOTS * TABLES_PER_SLOT).max_tables_per_component(TABLES_PER_SLOT);
    pool.table_elements(limits::TABLE_ELEMENTS);
    pool.total_core_instances(POOL_SLOTS * CORE_INSTANCES_PER_SLOT);
    pool.max_core_instances_per_component(CORE_INSTANCES_PER_SLOT);
    pool.max_unused_warm_slots(WARM_SLOTS).table_keep_resident(KEPT_BYTES);
    // Before Linux 6.7 the written pages cannot be found, and wiping blindly costs more than it saves.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(KEPT_BYTES);
    }
    pool
}

fn linker(config: &Config) -> Result<Linker<State>> {
    let mut linker = Linker::new(&Engine::new(config)?);
    imports::add_to_linker(&mut linker)?;
    Ok(linker)
}

impl Engines {
    pub fn new() -> Result<Self> {
        let plain = linker(&config())?;
        let pooled = linker(config().allocation_strategy(pool()));
        let pooled = pooled.inspect_err(|error| tracing::debug!(%error, "instances will not be pooled")).ok();
        let ticker = Ticker::start(pooled.iter().chain([&plain]).map(|linker| linker.engine().clone()).collect())?;
        Ok(Self { plain, pooled, slots: Arc::new(Semaphore::new(POOL_SLOTS as usize)), ticker })
    }

    pub fn plain(&self) -> &Engine {
        self.plain.engine()
    }

    /// `code` has to be what our compiler wrote. A large guest gains little from the pool, and stays out.
    pub fn install(&self, code: &[u8], is_large: bool) -> Result<Component> {
        let pooled = self.pooled.as_ref().filter(|_| !is_large).and_then(|linker| deserialize(linker, code).ok());
        pooled.map_or_else(|| deserialize(&self.plain, code), Ok)
    }

    pub fn link(self: &Arc<Self>, component: &Component) -> anyhow::Result<Linked> {
        let pool = self.pooled.as_ref().filter(|linker| Engine::same(linker.engine(), component.engine()));
        let linked =
            link(pool.unwrap_or(&self.plain), component).map_err(|cause| link_error::explain(component, cause))?;
        let (pooled, plain) = if pool.is_some() { (Some(linked), OnceLock::new()) } else { (None, linked.into()) };
        Ok(Linked { engines: self.clone(), pooled, plain })
    }
}

impl Linked {
    pub fn slot(&self) -> Result<InstanceSlot<'_>> {
        if let Some(plugin) = &self.pooled {
            if let Ok(permit) = self.engines.slots.clone().try_acquire_owned() {
                return Ok(InstanceSlot { plugin, _in_pool: Some(permit) });
            }
            if self.plain.get().is_none() {
                let (linker, code) = (&self.engines.plain, plugin.instance_pre().component().serialize()?);
                _ = self.plain.set(link(linker, &deserialize(linker, &code)?)?);
            }
        }
        let plugin = self.plain.get().ok_or_else(|| wasmtime::format_err!("the plugin is not linked"))?;
        Ok(InstanceSlot { plugin, _in_pool: None })
    }
}

fn link(linker: &Linker<State>, component: &Component) -> Result<PluginPre<State>> {
    linker.instantiate_pre(component).and_then(PluginPre::new)
}

#[allow(unsafe_code)]
fn deserialize(linker: &Linker<State>, code: &[u8]) -> Result<Component> {
    // SAFETY: `code` is what our compiler wrote. It comes through a pipe from our own child, from a
    // component that we hold, or from `Cache`, which checks that it is whole and only this user's.
    unsafe { Component::deserialize(linker.engine(), code) }
}
