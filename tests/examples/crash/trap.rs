//! Sits in the proxies of one run. It records the writes, and strikes at one of them.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use epilogue_tests::{Fault, Proxy, Received};
use rustix::process::{Pid, Signal, kill_process};

use crate::point::{Point, Strike};
use crate::write::{Namer, Writer, is_heartbeat};

pub struct State {
    namer: Namer,
    /// Until the write has come.
    pub aim: Option<Point>,
    pub writes: Vec<String>,
    /// Of the last write that was not a heartbeat.
    pub last_write: Instant,
    /// Set once the fault has had its effect.
    pub struck: Option<Writer>,
    /// The process of each writer. Whoever starts one holds the lock until its id is here.
    pub host: Option<u32>,
    pub command: Option<u32>,
}

#[derive(Clone)]
pub struct Trap(Arc<Mutex<State>>);

impl Trap {
    pub fn new(namespace: &str, aim: Option<Point>) -> Self {
        let (namer, last_write) = (Namer::new(namespace), Instant::now());
        let state = State { namer, aim, writes: Vec::new(), last_write, struck: None, host: None, command: None };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn set_in(&self, proxy: &Proxy, writer: Writer) {
        let trap = self.clone();
        proxy.inject(move |request| trap.see(writer, request));
    }

    fn see(&self, writer: Writer, request: &Received) -> Option<Fault> {
        let mut state = self.state();
        let names = state.namer.names(writer, request);
        let name = names.first()?;
        state.writes.push(name.clone());
        if !is_heartbeat(name) {
            state.last_write = Instant::now();
        }
        let strike = state.aim.take_if(|aim| names.contains(&aim.write))?.strike;
        if strike == Strike::KillBefore {
            state.kill(writer);
            return Some(Fault::Refuse(502));
        }
        let trap = self.clone();
        Some(Fault::LoseReplyAnd(Box::new(move || match strike {
            Strike::LoseReply => trap.state().struck = Some(writer),
            _ => trap.state().kill(writer),
        })))
    }
}

impl State {
    fn kill(&mut self, writer: Writer) {
        let id = if writer == Writer::Host { self.host.take() } else { self.command.take() };
        if id.and_then(|id| Pid::from_raw(id as i32)).is_some_and(|id| kill_process(id, Signal::KILL).is_ok()) {
            self.struck = Some(writer);
        }
    }
}
