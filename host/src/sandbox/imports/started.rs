//! The HTTP requests that run while the guest does something else.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use tokio::sync::OwnedSemaphorePermit;
use wasmtime_wasi::runtime::AbortOnDropJoinHandle;

use super::calls::{CallError, HttpResponse};

/// A reply counts against the instance's limit on bodies until the guest takes it.
pub type Unread = Result<(HttpResponse, OwnedSemaphorePermit), CallError>;

/// The requests that the guest has started, and whose replies it has yet to take. They end with the instance.
#[derive(Default)]
pub struct Started {
    pub tasks: BTreeMap<u32, AbortOnDropJoinHandle<Unread>>,
    pub last_id: u32,
}

impl Started {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> (u32, Unread) {
        poll_fn(|context| {
            let ended = self.tasks.iter_mut().find_map(|(id, task)| match Pin::new(task).poll(context) {
                Poll::Ready(reply) => Some((*id, reply)),
                Poll::Pending => None,
            });
            ended.inspect(|(id, _)| _ = self.tasks.remove(id)).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
