//! A guest's log lines, stdout and stderr, within a budget.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::calls::Capabilities;
use crate::rule::Size;
use crate::sandbox::bindings::epilogue::plugin::log::Level;
use crate::sandbox::limits::Exceeded;
use crate::text;

const MAX_LINES: usize = 1000;
const MAX_BYTES: Size = Size::mebibytes(1);
const MAX_LINE_BYTES: usize = 4096;

#[derive(Clone)]
pub struct GuestLog(Arc<Mutex<Written>>);

#[derive(Default)]
struct Written {
    lines: usize,
    bytes: u64,
    /// The unfinished last lines of stdout and stderr.
    partial: [Vec<u8>; 2],
    last_words: Option<String>,
    listener: Option<Arc<dyn Capabilities>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    Stdout,
    Stderr,
}

impl GuestLog {
    pub fn new(listener: Option<Arc<dyn Capabilities>>) -> Self {
        Self(Arc::new(Mutex::new(Written { listener, ..Written::default() })))
    }

    pub fn write(&self, level: Level, message: &str) -> Result<(), Exceeded> {
        let mut written = self.0.lock();
        written.charge(message.len())?;
        written.emit(level, message, level == Level::Error)
    }

    pub fn stream(&self, channel: Channel) -> Stream {
        Stream { log: self.clone(), channel }
    }

    /// Logs any unfinished lines, and returns the last thing said as an error or on stderr.
    pub fn finish(&self) -> Option<String> {
        let mut written = self.0.lock();
        for channel in [Channel::Stdout, Channel::Stderr] {
            // The guest has ended, so there is nothing left for the limit to stop.
            _ = written.end_line(channel);
        }
        written.last_words.take()
    }
}

impl Written {
    fn charge(&mut self, bytes: usize) -> Result<(), Exceeded> {
        self.bytes += bytes as u64;
        if self.bytes > MAX_BYTES.0 || self.lines > MAX_LINES {
            Err(Exceeded::Log(MAX_LINES, MAX_BYTES))
        } else {
            Ok(())
        }
    }

    fn emit(&mut self, level: Level, message: &str, may_explain_a_trap: bool) -> Result<(), Exceeded> {
        self.lines += 1;
        self.charge(0)?;
        let line = text::printable(message, MAX_LINE_BYTES);
        match level {
            Level::Debug => tracing::debug!(target: "plugin", "{line}"),
            Level::Info => tracing::info!(target: "plugin", "{line}"),
            Level::Warn => tracing::warn!(target: "plugin", "{line}"),
            Level::Error => tracing::error!(target: "plugin", "{line}"),
        }
        self.listener.iter().for_each(|listener| listener.on_log(&line));
        // Go follows its panic message with a stack, and Rust with a note.
        let has_go_panic = self
            .last_words
            .as_ref()
            .is_some_and(|words| ["panic: ", "fatal error: "].iter().any(|start| words.starts_with(start)));
        if may_explain_a_trap && !has_go_panic && !line.starts_with("note: run with `RUST_BACKTRACE") {
            self.last_words = Some(line);
        }
        Ok(())
    }

    fn append(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Exceeded> {
        self.charge(bytes.len())?;
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial[channel as usize].extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line(channel)?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self, channel: Channel) -> Result<(), Exceeded> {
        let line = std::mem::take(&mut self.partial[channel as usize]);
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let is_stderr = channel == Channel::Stderr;
        self.emit(if is_stderr { Level::Warn } else { Level::Info }, &String::from_utf8_lossy(&line), is_stderr)
    }
}

/// stdout or stderr, as WASI wants it.
#[derive(Clone)]
pub struct Stream {
    log: GuestLog,
    channel: Channel,
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    /// The default would spawn a task for each stream, and could not trap.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}

impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.log.0.lock().append(self.channel, &bytes).map_err(|exceeded| StreamError::Trap(exceeded.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

impl tokio::io::AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        Poll::Ready(self.log.0.lock().append(self.channel, bytes).map(|()| bytes.len()).map_err(std::io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
