//! For the benchmark: what a fresh instance and one call cost, here and in bare wasmtime.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, Store};

use super::bindings::epilogue::plugin::attempt::ObjectReference;
use super::bindings::exports::epilogue::plugin::guest;
use super::link_error::GUEST_INTERFACE;
use super::{AttemptContext, CallError, Capabilities, CpuShare, HttpRequest, HttpResponse, KubeRequest, Sandbox};
use super::{Config as PluginConfig, SqlRequest, TcpRequest};
use super::{compile::wrap, compiler, engines};
use crate::object::Object;
use crate::outcome::Outcome;
use crate::rule::{Limits, Size};

const CALLS: usize = 10_000;

/// Takes the file of a guest that is done at once, and prints the medians in microseconds, as JSON.
pub fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().context("name a guest's file")?;
    if file == compiler::COMMAND {
        let bytes = arguments.next().unwrap_or_default().parse()?;
        return Ok(compiler::serve(&compiler::Job { bytes, ..compiler::Job::default() }));
    }
    let wasm = std::fs::read(file)?;
    // A custom section of 2 MiB, since a large file stays out of the pool.
    let padded = [&wasm[..], &[0, 0x80, 0x80, 0x80, 1], &vec![0; 2 << 20]].concat();
    let runtime = tokio::runtime::Runtime::new()?;
    let pooled =
        [runtime.block_on(in_sandbox(&wasm))?, bare(&wasm, Config::new().allocation_strategy(engines::pool()))?];
    let unpooled = [runtime.block_on(in_sandbox(&padded))?, bare(&wasm, &Config::new())?];
    println!("{}", json!({"pooled": pooled, "unpooled": unpooled}));
    Ok(ExitCode::SUCCESS)
}

async fn in_sandbox(wasm: &[u8]) -> Result<f64> {
    let plugin = Arc::new(Sandbox::new(None, compiler::Effort::Gentle)?).load(wasm.into(), String::new()).await?;
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "a", "name": "b", "uid": "c"}});
    let (object, cpu_share) = (Arc::new(Object::new(object)), CpuShare::default());
    let config = PluginConfig { value: json!({}), ..PluginConfig::default() };
    let limits = Limits { timeout: Duration::from_secs(30), memory: Size::mebibytes(64), concurrency: 1 };
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let started = Instant::now();
        let context = AttemptContext::first("bench".to_owned(), object.clone(), config.clone(), Arc::new(NoAccess));
        let (outcome, _) = plugin.exports.cleanup(context, limits, &cpu_share).await;
        times.push(started.elapsed());
        ensure!(outcome == Outcome::Done { note: None }, "the guest said {outcome:?}");
    }
    Ok(median(times))
}

/// On the caller's stack, with no limits and no WASI.
fn bare(wasm: &[u8], config: &Config) -> Result<f64> {
    let engine = Engine::new(config)?;
    let component = Component::new(&engine, wrap::component(wasm)?)?;
    let mut linker = Linker::new(&engine);
    linker.instance(&GUEST_INTERFACE.replace("/guest", "/attempt"))?.func_wrap("target", |_, ()| {
        let [api_version, kind, namespace, name, uid] = ["v1", "ConfigMap", "a", "b", "c"].map(str::to_owned);
        Ok((ObjectReference { api_version, kind, namespace: Some(namespace), name, uid },))
    })?;
    linker.define_unknown_imports_as_traps(&component)?;
    let linked = linker.instantiate_pre(&component)?;
    let interface = component.get_export_index(None, GUEST_INTERFACE);
    let cleanup = component.get_export_index(interface.as_ref(), "cleanup").context("no `cleanup`")?;
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let started = Instant::now();
        let mut store = Store::new(&engine, ());
        let instance = linked.instantiate(&mut store)?;
        let (outcome,): (guest::Outcome,) = instance.get_typed_func(&mut store, cleanup)?.call(&mut store, ("{}",))?;
        drop(store);
        times.push(started.elapsed());
        ensure!(matches!(outcome, guest::Outcome::Done(None)), "the guest said {outcome:?}");
    }
    Ok(median(times))
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}

struct NoAccess;

#[async_trait::async_trait]
impl Capabilities for NoAccess {
    async fn kubernetes(&self, _: KubeRequest) -> Result<String, CallError> {
        Err(CallError::denied("nothing is granted"))
    }

    async fn http(&self, _: HttpRequest) -> Result<HttpResponse, CallError> {
        Err(CallError::denied("nothing is granted"))
    }

    async fn sql(&self, _: SqlRequest) -> Result<String, CallError> {
        Err(CallError::denied("nothing is granted"))
    }

    async fn tcp(&self, _: TcpRequest) -> Result<Vec<u8>, CallError> {
        Err(CallError::denied("nothing is granted"))
    }

    fn on_log(&self, _: &str) {}
}
