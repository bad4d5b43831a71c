//! The interface `http`: a request that the guest waits for, or several that run side by side.

use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;
use wasmtime::Result;
use wasmtime_wasi::runtime::spawn;

use super::calls::{CallError, ErrorKind};
use super::state::{HTTP_REPLY, Reply, State};
use super::wasi_http::Outgoing;
use crate::sandbox::bindings::epilogue::plugin::http::{self, Request, Response};
use crate::sandbox::limits;

fn reserve(outgoing: &Outgoing, body: &[u8]) -> Result<OwnedSemaphorePermit, CallError> {
    outgoing.room_for(body.len()).map_err(|why| CallError::new(ErrorKind::TooLarge, why))
}

impl http::Host for State {
    async fn send(&mut self, request: Request) -> Reply<Response> {
        let capabilities = self.begin_call(HTTP_REPLY)?;
        let reply = self.outgoing.in_turn(capabilities.http(request)).await;
        self.end_call(reply)
    }

    async fn start(&mut self, request: Request) -> Reply<u32> {
        let (capabilities, outgoing) = (self.context()?.capabilities.clone(), self.outgoing.clone());
        if self.started.tasks.len() >= limits::REQUESTS_AT_ONCE {
            let most = limits::REQUESTS_AT_ONCE;
            return Ok(Err(CallError::invalid(format!("an attempt may have {most} started requests at once"))));
        }
        let room = match reserve(&outgoing, &request.body) {
            Ok(room) => room,
            Err(error) => return Ok(Err(error)),
        };
        self.started.last_id = self.started.last_id.wrapping_add(1);
        let id = self.started.last_id;
        let exchange = async move {
            let reply = outgoing.in_turn(capabilities.http(request)).await;
            drop(room);
            reply.and_then(|reply| reserve(&outgoing, &reply.body).map(|room| (reply, room)))
        };
        self.started.tasks.insert(id, spawn(exchange.in_current_span()));
        Ok(Ok(id))
    }

    async fn next_reply(&mut self, timeout_ms: u32) -> Result<Option<(u32, Result<Response, CallError>)>> {
        let next = tokio::time::timeout(Duration::from_millis(timeout_ms.into()), self.started.next()).await;
        let Ok((id, reply)) = next else { return Ok(None) };
        if let Err(error) = &reply {
            self.outgoing.note_error(error);
        }
        Ok(Some((id, self.end_call(reply.map(|(reply, _room)| reply))?)))
    }

    async fn cancel(&mut self, id: u32) -> Result<()> {
        if let Some(task) = self.started.tasks.remove(&id) {
            task.cancel().await;
        }
        Ok(())
    }
}
