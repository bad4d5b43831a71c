//! Lists a kind and then follows its changes, for as long as the [`Watch`] lives.
//!
//! kube's `watcher` is not used: its lists have no deadline and a fixed page size, and it retries
//! a kind that has gone instead of discovering it again.

mod change;
mod resync;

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

pub use change::Change;

use super::list::{MAX_REPLY_BYTES, Page, Pages};
use super::request::within_deadline;
use super::{ApiError, Cluster, Depth, Kind, KindName, Query, Request};
use crate::task;
use resync::{Merge, Message};

/// The server ends each watch after this long, so longer silence means a dead connection. Together with the
/// grace, it has to leave time for a list within the 30 s in which a stuck object is to be noticed.
const WATCH_TIME: Duration = Duration::from_secs(15);
const WATCH_GRACE: Duration = Duration::from_secs(6);

pub struct Watch {
    messages: mpsc::Receiver<Message>,
    merge: Merge,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl Watch {
    pub fn start(cluster: Arc<Cluster>, name: KindName, query: Query, resync_interval: Option<Duration>) -> Self {
        let (sender, messages) = mpsc::channel(16);
        let resync = resync_interval.map(|every| {
            task::spawn("resync", resync::run(cluster.clone(), name.clone(), query.clone(), every, sender.clone()))
        });
        let watch = task::spawn("watch", ListWatch { cluster, name, query, changes: sender, version: None }.run());
        let _tasks = resync.into_iter().chain([watch]).map(AbortOnDropHandle::new).collect();
        Self { messages, merge: Merge::default(), _tasks }
    }

    /// Cancel-safe. `None` only if the watch's task has panicked.
    pub async fn next(&mut self) -> Option<Change> {
        loop {
            if let Some(change) = self.merge.take(self.messages.recv().await?) {
                return Some(change);
            }
        }
    }
}

struct ListWatch {
    cluster: Arc<Cluster>,
    name: KindName,
    query: Query,
    changes: mpsc::Sender<Message>,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl ListWatch {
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
                // A list would only add to the load.
                ApiError::Refused { code: StatusCode::TOO_MANY_REQUESTS, .. } => {
                    self.tell(Change::Trouble(error)).await
                }
                // The API server may come back with another history, as after a restore of etcd. Once that has
                // overtaken our resource version, nothing shows the difference.
                _ => {
                    self.version = None;
                    self.tell(Change::Trouble(error)).await;
                }
            }
            sleep(delays.next().unwrap_or_default()).await;
        }
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        let kind = self.cluster.kind(&self.name).await?;
        if self.version.is_none() || self.has_gone_backwards(&kind).await? {
            self.version = None;
            self.version = Some(self.list(&kind).await?);
        }
        self.watch(&kind).await
    }

    /// A watch from a resource version that the API server has yet to reach stays open, and shows nothing.
    async fn has_gone_backwards(&self, kind: &Kind) -> Result<bool, ApiError> {
        let request = self.query.select(Request::list(self.query.path(kind), Depth::Metadata)).query("limit", "1");
        let page: Page = serde_json::from_slice(&self.cluster.send_at_once(request).await?)?;
        let number = |version: &Option<String>| version.as_deref()?.parse::<u128>().ok();
        let versions = number(&page.metadata.resource_version).zip(number(&self.version));
        Ok(versions.is_some_and(|(live, ours)| live < ours))
    }

    /// Returns the list's resource version.
    async fn list(&self, kind: &Arc<Kind>) -> Result<String, ApiError> {
        let mut pages = Pages::new(&self.cluster, kind, &self.query);
        let mut version = None;
        while let Some(page) = pages.next().await? {
            if version.replace(page.metadata.resource_version.clone().unwrap_or_default()).is_none() {
                self.tell(Change::Listing(kind.clone())).await;
            }
            for object in page.objects(kind, &self.query) {
                self.tell(Change::Seen(object?)).await;
            }
        }
        self.tell(Change::Listed).await;
        Ok(version.unwrap_or_default())
    }

    async fn watch(&mut self, kind: &Kind) -> Result<(), ApiError> {
        let request = self
            .query
            .select(Request::get(self.query.path(kind)))
            .depth(self.query.depth)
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
            let line = line.map_err(ApiError::unreachable)?;
            let WatchEvent { r#type, object } = serde_json::from_str(&line)?;
            if let "ADDED" | "MODIFIED" | "DELETED" = r#type {
                // Resuming would only bring an unreadable object again.
                let object = self.query.parse(kind, object).inspect_err(|_| self.version = None)?;
                self.version = Some(object.resource_version().to_owned()).filter(|version| !version.is_empty());
                self.tell(if r#type == "DELETED" { Change::Gone(object) } else { Change::Seen(object) }).await;
                continue;
            }
            let notice: Value = serde_json::from_str(object.get())?;
            // An error has no version, and so leads to a list.
            self.version = notice["metadata"]["resourceVersion"].as_str().map(str::to_owned);
            if r#type == "ERROR" {
                let code = notice["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
                let code = code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                return Err(ApiError::from_reply(code, object.get().as_bytes(), &self.query.path(kind)));
            }
        }
        Ok(())
    }

    async fn tell(&self, change: Change) {
        // Without a receiver, this task is about to be aborted.
        _ = self.changes.send(Message::Watched(change)).await;
    }
}
