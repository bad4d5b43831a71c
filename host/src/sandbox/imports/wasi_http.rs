//! `wasi:http` requests, which take the same path as those of our own import.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;
use wasmtime::component::Linker;
use wasmtime_wasi_http::p2::bindings::http::types::{HostOutgoingRequest, Method};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks, WasiHttpView};

use super::calls::{CallError, Capabilities, ErrorKind, HttpRequest, HttpResponse};
use super::guest_log::GuestLog;
use crate::sandbox::bindings::epilogue::plugin::log::Level;
use crate::sandbox::limits;

type Connection = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// wasmtime keeps a method or an authority of any length in the host's memory, so those two get a limit.
pub fn add_to_linker<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    let mut types = linker.allow_shadowing(true).instance("wasi:http/types@0.2.12")?;
    types.func_wrap(
        "[method]outgoing-request.set-method",
        |mut store, (request, method): (_, Method)| match &method {
            Method::Other(name) if name.len() > limits::NAME_BYTES => Ok((Err(()),)),
            _ => Ok((HostOutgoingRequest::set_method(&mut store.data_mut().http(), request, method)?,)),
        },
    )?;
    types.func_wrap("[method]outgoing-request.set-authority", |mut store, (request, name): (_, Option<String>)| {
        match &name {
            Some(name) if name.len() > limits::NAME_BYTES => Ok((Err(()),)),
            _ => Ok((HostOutgoingRequest::set_authority(&mut store.data_mut().http(), request, name)?,)),
        }
    })
}

#[derive(Clone)]
pub struct Outgoing {
    /// Absent in `describe` and `check`.
    capabilities: Option<Arc<dyn Capabilities>>,
    log: GuestLog,
    permits: Arc<Semaphore>,
    /// One permit for each byte of a body that the host may hold for this instance.
    room: Arc<Semaphore>,
    last_error: Arc<Mutex<Option<String>>>,
}

/// An instance's requests are aborted one by one. Without this, a queued request could take an aborted one's turn.
pub(super) struct CloseOnDrop(Arc<Semaphore>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Outgoing {
    pub fn new(capabilities: Option<Arc<dyn Capabilities>>, log: GuestLog) -> Self {
        Self {
            capabilities,
            log,
            permits: Arc::new(Semaphore::new(limits::REQUESTS_AT_ONCE)),
            room: Arc::new(Semaphore::new(limits::BODY_BYTES)),
            last_error: Arc::default(),
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.permits.available_permits() < limits::REQUESTS_AT_ONCE
    }

    /// WASI's error for a denial has no text, and `fetch` drops that of the others, so the plugin cannot pass it on.
    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    /// Requests share one limit, whichever import they come through.
    pub(super) async fn in_turn<T>(&self, exchange: impl Future<Output = T>) -> T {
        let Ok(_permit) = self.permits.acquire().await else { return std::future::pending().await };
        exchange.await
    }

    pub(super) fn close_on_drop(&self) -> CloseOnDrop {
        CloseOnDrop(self.permits.clone())
    }

    async fn send(
        self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<http::Response<WasiBody>, Error> {
        let capabilities = self.capabilities.as_ref().ok_or_else(|| failure("HTTP works only during `cleanup`"))?;
        let (head, body) = request.into_parts();
        let (body, _room) = self.collect(body).await?;
        // The host frames the body itself.
        let headers = head.headers.iter().filter(|(name, _)| *name != CONTENT_LENGTH);
        let timeout = options.first_byte_timeout.map(|first_byte| {
            let others = [options.connect_timeout, options.between_bytes_timeout];
            others.into_iter().flatten().fold(first_byte, std::time::Duration::saturating_add)
        });
        let request = HttpRequest {
            method: head.method.to_string(),
            url: head.uri.to_string(),
            headers: headers
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
                .collect(),
            body,
            timeout_ms: timeout.map(|timeout| timeout.as_millis().try_into().unwrap_or(u32::MAX)),
        };
        let response = self.in_turn(capabilities.http(request)).await.map_err(|error| self.refusal(error))?;
        self.deliver(response)
    }

    async fn collect(&self, mut body: WasiBody) -> Result<(Vec<u8>, OwnedSemaphorePermit), Error> {
        let (mut bytes, mut room) = (Vec::new(), self.reserve(0)?);
        while let Some(frame) = body.frame().await {
            if let Some(data) = frame?.data_ref() {
                if bytes.len() + data.len() > limits::CALL_BYTES {
                    return Err(Error::HttpRequestBodySize(Some((bytes.len() + data.len()) as u64)));
                }
                room.merge(self.reserve(data.len())?);
                bytes.extend_from_slice(data);
            }
        }
        Ok((bytes, room))
    }

    fn deliver(&self, HttpResponse { status, headers, body }: HttpResponse) -> Result<http::Response<WasiBody>, Error> {
        let mut response = http::Response::builder().status(status);
        for (name, value) in headers {
            // Masking a credential changes the length.
            let is_length = name == CONTENT_LENGTH.as_str() && !body.is_empty();
            response = response.header(name, if is_length { body.len().to_string() } else { value });
        }
        let body = Bytes::from_owner(Unread { _room: self.reserve(body.len())?, body });
        response.body(Full::new(body).map_err(|never| match never {}).boxed_unsync()).map_err(failure)
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
        self.room_for(bytes).map_err(failure)
    }

    pub(super) fn room_for(&self, bytes: usize) -> Result<OwnedSemaphorePermit, String> {
        self.room.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX)).map_err(|_| {
            format!("unsent requests and unread replies are over the limit of {} MiB", limits::BODY_BYTES >> 20)
        })
    }

    pub(super) fn note_error(&self, error: &CallError) {
        *self.last_error.lock() = Some(error.message.clone());
    }

    fn refusal(&self, error: CallError) -> Error {
        self.note_error(&error);
        if error.kind != ErrorKind::Denied {
            return failure(error.message);
        }
        // Over the log's limit the line is dropped, which is all that the limit is for.
        _ = self.log.write(Level::Warn, &format!("denied: {}", error.message));
        Error::HttpRequestDenied
    }
}

impl WasiHttpHooks for Outgoing {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        limits::CHUNK_BYTES
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Connection,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Connection), Error>> + Send> {
        // wasmtime runs this as a task, which it aborts when the instance is dropped.
        let sent = self.clone().send(request, options.unwrap_or_default()).in_current_span();
        Box::new(async { Ok((sent.await?, Box::new(async { Ok(()) }) as Connection)) })
    }
}

struct Unread {
    body: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

fn failure(message: impl ToString) -> Error {
    Error::InternalError(Some(message.to_string()))
}
