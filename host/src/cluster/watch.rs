//! Lists a kind and then follows its changes, for as long as the [`Watch`] lives.
//!
//! kube's `watcher` is not used: its lists have no deadline and a fixed page size, and it retries
//! a kind that has gone instead of discovering it again.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use super::request::within_deadline;
use super::{ApiError, Cluster, Depth, Kind, KindName, Request};
use crate::object::Object;

/// Pages are sized in bytes, so that memory does not follow the size of the objects.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_OBJECTS: usize = 32;
const MAX_PAGE_OBJECTS: usize = 500;
const MAX_REPLY_BYTES: usize = 64 << 20;
/// The server ends each watch after this long, so longer silence means a dead connection.
const WATCH_TIME: Duration = Duration::from_secs(60);
const WATCH_GRACE: Duration = Duration::from_secs(10);

pub enum Change {
    /// A full list begins. What is not seen before [`Change::Listed`] is gone.
    Listing(Arc<Kind>),
    Listed,
    Seen(Object),
    Gone(Object),
    /// The watch is down, and will try again.
    Trouble(ApiError),
    /// The watch is up.
    Following,
}

pub struct Watch {
    changes: mpsc::Receiver<Change>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    pub fn start(cluster: Arc<Cluster>, name: KindName, depth: Depth) -> Self {
        let (sender, changes) = mpsc::channel(16);
        let follower = Follower { cluster, name, depth, changes: sender, version: None };
        Self { changes, _task: AbortOnDropHandle::new(tokio::spawn(follower.run())) }
    }

    /// Cancel-safe. `None` only if the watch's task has panicked.
    pub async fn next(&mut self) -> Option<Change> {
        self.changes.recv().await
    }
}

struct Follower {
    cluster: Arc<Cluster>,
    name: KindName,
    depth: Depth,
    changes: mpsc::Sender<Change>,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: kube::core::ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Value,
}

impl Follower {
    async fn run(mut self) {
        let schedule = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(5))
            .without_max_times()
            .with_jitter();
        let mut delays = schedule.build();
        loop {
            let started = Instant::now();
            let result = self.follow().await;
            if result.is_ok() || started.elapsed() > WATCH_GRACE {
                delays = schedule.build();
            }
            let Err(error) = result else {
                // A proxy that closes every watch at once must not make us spin.
                sleep_until(started + Duration::from_secs(1)).await;
                continue;
            };
            match error {
                // The history that we asked for has been compacted, which is routine.
                ApiError::Refused { code: StatusCode::GONE, .. } => self.version = None,
                ApiError::NotServed(_) => {
                    self.version = None;
                    self.cluster.forget_kind(&self.name);
                    self.tell(Change::Trouble(error)).await;
                }
                _ => self.tell(Change::Trouble(error)).await,
            }
            sleep(delays.next().unwrap_or_default()).await;
        }
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        let kind = self.cluster.kind(&self.name).await?;
        if self.version.is_none() {
            self.version = Some(self.list(&kind).await?);
        }
        self.watch(&kind).await
    }

    /// Returns the list's resource version.
    async fn list(&self, kind: &Arc<Kind>) -> Result<String, ApiError> {
        let (mut limit, mut token) = (FIRST_PAGE_OBJECTS, String::new());
        loop {
            let request = Request::list(kind.collection_path(None), self.depth)
                .query("limit", &limit.to_string())
                .query("continue", &token)
                .reply_limit(MAX_REPLY_BYTES);
            let bytes = match self.cluster.send(request).await {
                Err(ApiError::TooLarge(_)) if limit > 1 => {
                    limit = limit.div_ceil(8);
                    continue;
                }
                reply => reply?,
            };
            let page: Page<'_> = serde_json::from_slice(&bytes)?;
            if token.is_empty() {
                self.tell(Change::Listing(kind.clone())).await;
            }
            let items = page.items.unwrap_or_default();
            for item in &items {
                self.tell(Change::Seen(kind.object(serde_json::from_str(item.get())?)?)).await;
            }
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                self.tell(Change::Listed).await;
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
            limit = (items.len() * PAGE_BYTES / bytes.len()).clamp(1, MAX_PAGE_OBJECTS);
        }
    }

    async fn watch(&mut self, kind: &Kind) -> Result<(), ApiError> {
        let request = Request::get(kind.collection_path(None))
            .depth(self.depth)
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &WATCH_TIME.as_secs().to_string())
            .query("resourceVersion", self.version.as_deref().unwrap_or_default());
        let body = within_deadline(self.cluster.open(request)).await?;
        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_REPLY_BYTES));
        self.tell(Change::Following).await;
        let silent = |_| ApiError::Unreachable("the watch went silent".to_owned());
        while let Some(line) = timeout(WATCH_TIME + WATCH_GRACE, lines.next()).await.map_err(silent)? {
            let WatchEvent { r#type, object } = serde_json::from_str(&line.map_err(ApiError::unreachable)?)?;
            // An error has no version, and so leads to a list.
            self.version = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
            match r#type.as_str() {
                "ADDED" | "MODIFIED" => self.tell(Change::Seen(kind.object(object)?)).await,
                "DELETED" => self.tell(Change::Gone(kind.object(object)?)).await,
                "ERROR" => {
                    let code =
                        object["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
                    return Err(ApiError::from_reply(
                        code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                        object.to_string().as_bytes(),
                        &kind.collection_path(None),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn tell(&self, change: Change) {
        // Without a receiver, this task is about to be aborted.
        _ = self.changes.send(change).await;
    }
}
