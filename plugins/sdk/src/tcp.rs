//! Other protocols, as far as the rule's `allow.tcp` grants them. The host does the TLS.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::CallError;
use crate::host::tcp;

/// It implements [`Read`] and [`Write`], and is closed when it is dropped.
#[derive(Debug)]
pub struct Connection {
    handle: tcp::Connection,
    timeout_ms: Option<u32>,
}

impl Connection {
    /// `address` is `HOST:PORT`.
    pub fn open(address: &str) -> Result<Self, CallError> {
        Ok(Self { handle: tcp::connect(address)?, timeout_ms: None })
    }

    /// Gives up on a read sooner than the attempt's time limit would.
    pub fn set_read_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout_ms = timeout.map(|timeout| timeout.as_millis().try_into().unwrap_or(u32::MAX));
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let data = self.handle.receive(buffer.len().try_into().unwrap_or(u32::MAX), self.timeout_ms).map_err(failed)?;
        data.as_slice().read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.handle.send(data).map(|()| data.len()).map_err(failed)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failed(error: impl Into<CallError>) -> io::Error {
    io::Error::other(error.into())
}
