//! One instance's state.

use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime::{Result, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::calls::{AttemptContext, CallError, Capabilities, ErrorKind};
use super::guest_log::{Channel, GuestLog};
use super::started::Started;
use super::wasi_http::{CloseOnDrop, Outgoing};
use crate::rule::Size;
use crate::sandbox::bindings::epilogue::plugin::log;
use crate::sandbox::limits::{self, MemoryBudget};

pub const HTTP_REPLY: &str = "an HTTP reply";

pub type Reply<T> = Result<Result<T, CallError>>;

pub struct State {
    /// First, so that it is dropped before the requests are.
    _close_outgoing: CloseOnDrop,
    /// Absent in `describe` and `check`.
    pub context: Option<AttemptContext>,
    pub log: GuestLog,
    /// The warnings that the guest logged outside an attempt.
    pub notices: Vec<String>,
    pub memory: MemoryBudget,
    pub outgoing: Outgoing,
    pub(super) started: Started,
    waiting_for: Option<&'static str>,
    http: WasiHttpCtx,
    wasi: WasiCtx,
    pub(super) handles: ResourceTable,
}

impl State {
    pub fn new(context: Option<AttemptContext>, memory: Size) -> Self {
        let capabilities = context.as_ref().map(|context| context.capabilities.clone());
        let log = GuestLog::new(capabilities.clone());
        // No files or environment unless given; sockets have to be switched off.
        let wasi = WasiCtx::builder()
            // Libraries such as klog read the program's name without asking whether there is one.
            .arg("plugin")
            .stdout(log.stream(Channel::Stdout))
            .stderr(log.stream(Channel::Stderr))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(limits::RANDOM_BYTES)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(limits::HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(limits::HEADER_BYTES);
        let outgoing = Outgoing::new(capabilities, log.clone());
        Self {
            _close_outgoing: outgoing.close_on_drop(),
            context,
            log,
            notices: Vec::new(),
            memory: MemoryBudget::new(memory),
            outgoing,
            started: Started::default(),
            waiting_for: None,
            http,
            wasi,
            handles,
        }
    }

    /// The call that the guest is waiting for, to explain a time-out.
    pub fn waiting_for(&self) -> Option<&'static str> {
        if self.context.as_ref().is_some_and(|context| context.capabilities.is_short_of_room()) {
            return Some("memory for a large reply, which other attempts hold");
        }
        self.waiting_for.or((self.outgoing.is_waiting() || !self.started.is_empty()).then_some(HTTP_REPLY))
    }

    pub(super) fn context(&mut self) -> Result<&mut AttemptContext> {
        self.context.as_mut().ok_or_else(|| format_err!("it called an import that works only during `cleanup`"))
    }

    pub(super) fn attempt(&mut self) -> Result<&mut AttemptContext> {
        let context = Some(self.context()?).filter(|context| !context.object.json().is_null());
        context.ok_or_else(|| format_err!("it asked about its target, and an inventory has none"))
    }

    pub(super) fn begin_call(&mut self, waiting_for: &'static str) -> Result<Arc<dyn Capabilities>> {
        self.waiting_for = Some(waiting_for);
        Ok(self.context()?.capabilities.clone())
    }

    /// Logs a denial, which the plugin might keep to itself.
    pub(super) fn end_call<T>(&mut self, reply: Result<T, CallError>) -> Reply<T> {
        self.waiting_for = None;
        if let Err(CallError { kind: ErrorKind::Denied, message, .. }) = &reply {
            self.log.write(log::Level::Warn, &format!("denied: {message}"))?;
        }
        Ok(reply)
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.outgoing, table: &mut self.handles, ctx: &mut self.http }
    }
}
