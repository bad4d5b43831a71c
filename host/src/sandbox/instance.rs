//! Calls a compiled plugin, in a fresh instance each time.

use std::time::Duration;

use anyhow::anyhow;
use serde_json::Value;
use wasmtime::component::ResourceTableError;
use wasmtime::{Store, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::bindings::exports::epilogue::plugin::guest;
use super::clock::CpuShare;
use super::engines::{InstanceSlot, Linked};
use super::imports::State;
use super::inventory::{self, InventoryPage};
use super::limits::{self, Exceeded};
use super::link_error::{GUEST_INTERFACE, link_error};
use super::plugin::Exports;
use super::{AttemptContext, Description};
use crate::document::Problem;
use crate::outcome::{Outcome, Saved};
use crate::rule::{Limits, Size};
use crate::text;

/// For `describe` and `check`, during which a reload waits.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);
const DESCRIBE_MEMORY: Size = Size::mebibytes(256);
const BACKTRACE_FRAMES: usize = 16;
/// Python and JavaScript are built as a snapshot of a running interpreter, which remembers what it had open.
const STALE_HANDLE: &str = "the plugin used a file or a socket that is closed, or that was opened during its build; \
    read files to the end at build time, and reach servers through the SDK's HTTP or TCP calls";

impl Linked {
    /// Runs the plugin once. Also returns the memory that an instance takes before its first call.
    pub async fn describe(&self) -> anyhow::Result<(Description, Size)> {
        let probe = async |slot: &InstanceSlot<'_>, store: &mut Store<State>| {
            Ok((slot.mistyped_export(store).await?, store.data().memory.used()))
        };
        let (mismatch, memory_at_start) =
            self.at_load(DESCRIBE_MEMORY, probe).await.map_err(|why| anyhow!("cannot start: {why}"))?;
        if let Some(mismatch) = mismatch {
            return Err(link_error(mismatch));
        }
        let describe = async |slot: &InstanceSlot<'_>, store: &mut Store<State>| {
            slot.instantiate(store).await?.call_describe(store).await
        };
        let json = self.at_load(DESCRIBE_MEMORY, describe).await.map_err(|why| anyhow!("`describe` failed: {why}"))?;
        let schema = self.at_load(DESCRIBE_MEMORY, inventory::schema).await;
        let schema = schema.map_err(|why| anyhow!("the inventory's `config-schema` failed: {why}"))?;
        Ok((Description::parse(&json, schema.as_deref())?, memory_at_start))
    }
}

#[async_trait::async_trait]
impl Exports for Linked {
    async fn check(&self, config: &Value, memory: Size) -> Result<Vec<Problem>, Problem> {
        let check = async |slot: &InstanceSlot<'_>, store: &mut Store<State>| {
            let verdict = slot.instantiate(store).await?.call_check(&mut *store, &config.to_string()).await?;
            Ok(verdict.map(|()| store.data().notices.iter().map(|line| notice(line)).collect()))
        };
        let verdict =
            self.at_load(memory, check).await.map_err(|why| Problem::new("", format!("`check` failed: {why}")))?;
        verdict.map_err(|error| {
            let pointer = if error.pointer.starts_with('/') { text::line(error.pointer) } else { String::new() };
            Problem::new(pointer, error.message)
        })
    }

    async fn cleanup(&self, context: AttemptContext, limits: Limits, cpu_share: &CpuShare) -> (Outcome, Saved) {
        let slot = match self.slot() {
            Ok(slot) => slot,
            Err(error) => return (Outcome::Retry { not_before: None, reason: no_slot(&error) }, context.saved),
        };
        let config = context.config.value.to_string();
        let mut store = slot.store(Some(context), limits.memory);
        let call = async { slot.instantiate(&mut store).await?.call_cleanup(&mut store, &config).await };
        let ended = self.supervise(call, limits.timeout, cpu_share).await;
        let mut outcome = conclude(ended, store.data())
            .map_or_else(|reason| Outcome::Retry { not_before: None, reason }, Outcome::from);
        if let (Outcome::Retry { reason, .. } | Outcome::Stalled { reason }, Some(error)) =
            (&mut outcome, store.data().outgoing.last_error())
            && !reason.contains(&error)
        {
            *reason = text::line(format!("{}; {error}", text::printable(reason, text::LINE_LIMIT / 2)));
        }
        (outcome, store.into_data().context.map(|context| context.saved).unwrap_or_default())
    }

    async fn inventory_page(
        &self,
        context: AttemptContext,
        cursor: &str,
        limits: Limits,
        cpu_share: &CpuShare,
    ) -> Result<InventoryPage, String> {
        let (slot, config) = (self.slot().map_err(|error| no_slot(&error))?, context.config.value.to_string());
        let mut store = slot.store(Some(context), limits.memory);
        let ended =
            self.supervise(inventory::page(&slot, &mut store, &config, cursor), limits.timeout, cpu_share).await;
        let json = conclude(ended, store.data())?.map_err(text::line)?;
        serde_json::from_str(&json)
            .map_err(|error| text::line(format!("the plugin's page is not as the contract has it: {error}")))
    }
}

fn notice(line: &str) -> Problem {
    let (pointer, message) = line.split_once(": ").filter(|_| line.starts_with('/')).unwrap_or(("", line));
    Problem::new(pointer, message)
}

#[derive(Debug, thiserror::Error)]
#[error("the plugin timed out after {0:?}")]
struct TimedOut(Duration);

fn no_slot(error: &wasmtime::Error) -> String {
    text::line(format!("the host has no room for an instance: {error:#}"))
}

impl InstanceSlot<'_> {
    fn store(&self, context: Option<AttemptContext>, memory: Size) -> Store<State> {
        let mut store = Store::new(self.plugin.engine(), State::new(context, memory));
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(limits::CALL_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        store
    }

    async fn instantiate(&self, store: &mut Store<State>) -> wasmtime::Result<guest::Guest> {
        Ok(self.plugin.instantiate_async(store).await?.epilogue_plugin_guest().clone())
    }

    /// Linking checks only the names of the exports, and the bindings do not say whose type is wrong.
    async fn mistyped_export(&self, store: &mut Store<State>) -> wasmtime::Result<Option<String>> {
        let instance = self.plugin.instance_pre().instantiate_async(&mut *store).await?;
        let interface = instance.get_export_index(&mut *store, None, GUEST_INTERFACE);
        let mut export = |name| {
            let index = instance.get_export_index(&mut *store, interface.as_ref(), name);
            index
                .and_then(|index| instance.get_func(&mut *store, index))
                .ok_or_else(|| wasmtime::format_err!("no `{name}`"))
        };
        let (describe, check, cleanup) = (export("describe")?, export("check")?, export("cleanup")?);
        let mismatches = [
            ("describe", describe.typed::<(), (String,)>(&*store).err()),
            ("check", check.typed::<(&str,), (Result<(), guest::ConfigError>,)>(&*store).err()),
            ("cleanup", cleanup.typed::<(&str,), (guest::Outcome,)>(&*store).err()),
        ];
        Ok(mismatches.into_iter().find_map(|(name, error)| Some(format!("export `{name}`: {:#}", error?))))
    }
}

impl Linked {
    /// Makes one call that is no attempt, in a fresh store.
    async fn at_load<T>(
        &self,
        memory: Size,
        call: impl AsyncFnOnce(&InstanceSlot<'_>, &mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, String> {
        let slot = self.slot().map_err(|error| no_slot(&error))?;
        let mut store = slot.store(None, memory);
        let ended = self.supervise(call(&slot, &mut store), LOAD_TIMEOUT, &CpuShare::default()).await;
        conclude(ended, store.data())
    }

    /// Epochs only make a guest yield. The timer stops it, also inside a host call.
    async fn supervise<T>(
        &self,
        call: impl Future<Output = wasmtime::Result<T>>,
        timeout: Duration,
        cpu_share: &CpuShare,
    ) -> wasmtime::Result<T> {
        let _ticking = self.engines.ticker.keep_ticking();
        tokio::time::timeout(timeout, cpu_share.run(call)).await.unwrap_or_else(|_| Err(TimedOut(timeout).into()))
    }
}

/// Flushes the guest's log, and words whatever stopped the guest.
fn conclude<T>(ended: wasmtime::Result<T>, state: &State) -> Result<T, String> {
    let last_words = state.log.finish();
    ended.map_err(|error| {
        if let Some(timed_out) = error.downcast_ref::<TimedOut>() {
            return state
                .waiting_for()
                .map_or(timed_out.to_string(), |what| format!("{timed_out} while it waited for {what}"));
        }
        if let Some(exceeded) = error.downcast_ref::<Exceeded>() {
            return exceeded.to_string();
        }
        if let Some(ResourceTableError::Full) = error.downcast_ref() {
            return Exceeded::Handles.to_string();
        }
        let crash = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>(), last_words) {
            (Some(Trap::StackOverflow), ..) => "the plugin overflowed its stack".to_owned(),
            (Some(Trap::UnreachableCodeReached), _, Some(words)) | (_, Some(_), Some(words)) => {
                format!("the plugin crashed: {words}")
            }
            // wasmtime has no type for this error.
            _ if error.root_cause().to_string().starts_with("unknown handle index") => STALE_HANDLE.to_owned(),
            _ => format!("the plugin crashed: {}", error.root_cause()),
        };
        let backtrace =
            error.downcast_ref::<WasmBacktrace>().map(|backtrace| text::printable(&frames(backtrace), 4096));
        match (backtrace.filter(|frames| !frames.is_empty()), &state.context) {
            (Some(backtrace), Some(context)) => {
                tracing::warn!(backtrace, "the plugin trapped");
                context.capabilities.on_log(&format!("backtrace: {backtrace}"));
            }
            (Some(backtrace), None) => return text::line(format!("{crash}; backtrace: {backtrace}")),
            (None, _) => {}
        }
        text::line(crash)
    })
}

fn frames(backtrace: &WasmBacktrace) -> String {
    // wasmtime prints a frame as `N: ADDRESS - MODULE!FUNCTION`, and only there demangles it.
    let printed = backtrace.to_string();
    let names = printed.lines().filter_map(|line| Some(line.split_once('!')?.1));
    let mut names: Vec<_> = names.collect();
    // Rust's own panic machinery would fill the space.
    let is_machinery = |name: &&str| name.contains("::panicking::") || name.contains("rust_begin_unwind");
    names.drain(..names.iter().rposition(is_machinery).map_or(0, |last| last + 1));
    names[..names.len().min(BACKTRACE_FRAMES)].join(" <- ")
}

impl From<guest::Outcome> for Outcome {
    fn from(outcome: guest::Outcome) -> Self {
        let worded = |reason: String| {
            if reason.trim().is_empty() { "the plugin gave no reason".to_owned() } else { text::line(reason) }
        };
        match outcome {
            guest::Outcome::Done(note) => Self::Done { note: note.map(text::line) },
            guest::Outcome::Wait(wait) => {
                Self::Wait { delay: Duration::from_millis(wait.delay_ms), reason: worded(wait.reason) }
            }
            guest::Outcome::Retry(failure) => Self::Retry {
                not_before: failure.not_before_ms.map(Duration::from_millis),
                reason: worded(failure.reason),
            },
            guest::Outcome::Stalled(reason) => Self::Stalled { reason: worded(reason) },
        }
    }
}
