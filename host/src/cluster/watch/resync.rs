//! Lists a kind now and then beside its watch, in case the watch has missed something.
//!
//! The watch goes on meanwhile, so new objects do not wait for the list.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::mpsc;

use super::change::Change;
use crate::cluster::list::Pages;
use crate::cluster::{ApiError, Cluster, KindName, Query};
use crate::object::Object;

const RETRY: Duration = Duration::from_secs(10);

pub(super) enum Message {
    Watched(Change),
    Began,
    Listed(Object),
    Ended(Result<(), ApiError>),
}

pub(super) async fn run(
    cluster: Arc<Cluster>,
    name: KindName,
    query: Query,
    every: Duration,
    to: mpsc::Sender<Message>,
) {
    let mut delay = every;
    loop {
        // With jitter, so that the kinds do not all list at once.
        tokio::time::sleep(delay.mul_f64(0.8 + 0.2 * fastrand::f64())).await;
        _ = to.send(Message::Began).await;
        let list = async {
            let kind = cluster.kind(&name).await?;
            let mut pages = Pages::new(&cluster, &kind, &query);
            while let Some(page) = pages.next().await? {
                for object in page.objects(&kind, &query) {
                    _ = to.send(Message::Listed(object?)).await;
                }
            }
            Ok(())
        };
        let ended = list.await;
        delay = if ended.is_ok() { every } else { RETRY.min(every) };
        _ = to.send(Message::Ended(ended)).await;
    }
}

/// Makes one sequence of changes from the watch's and the list's.
#[derive(Default)]
pub(super) struct Merge {
    is_following: bool,
    /// During a resync, the UIDs that the watch has shown since it began. The list's copies of them may be older.
    touched: Option<HashSet<String>>,
}

impl Merge {
    pub fn take(&mut self, message: Message) -> Option<Change> {
        match message {
            Message::Watched(change) => {
                match (&change, &mut self.touched) {
                    (Change::Seen(object) | Change::Gone(object), Some(touched)) => {
                        touched.insert(object.uid().to_owned());
                    }
                    (Change::Following, _) => self.is_following = true,
                    // The watch will go on where it was, so the list under way is still needed.
                    (Change::Trouble(ApiError::Refused { code: StatusCode::TOO_MANY_REQUESTS, .. }), _) => {
                        self.is_following = false;
                    }
                    // The watch makes a list of its own.
                    (Change::Listing(_) | Change::Trouble(_), _) => *self = Self::default(),
                    _ => {}
                }
                Some(change)
            }
            Message::Began => {
                self.touched = self.is_following.then(HashSet::new);
                self.is_following.then_some(Change::Resyncing)
            }
            Message::Listed(object) => {
                (!self.touched.as_ref()?.contains(object.uid())).then_some(Change::Found(object))
            }
            Message::Ended(result) => self.touched.take().map(|_| Change::Resynced(result)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_copy_counts_only_where_the_watch_has_shown_none() {
        let object = |uid: &str| Object::new(serde_json::json!({"metadata": {"uid": uid}}));
        let mut merge = Merge::default();
        let mut passes = |message| merge.take(message).is_some();
        assert!(!passes(Message::Began) && !passes(Message::Listed(object("a"))));
        assert!(passes(Message::Watched(Change::Following)) && passes(Message::Began));
        assert!(passes(Message::Watched(Change::Gone(object("a")))));
        assert!(!passes(Message::Listed(object("a"))) && passes(Message::Listed(object("b"))));
        assert!(passes(Message::Watched(Change::Trouble(ApiError::TooLarge(0)))));
        assert!(!passes(Message::Listed(object("c"))) && !passes(Message::Ended(Ok(()))));
    }

    #[test]
    fn a_resync_outlives_a_watch_that_is_throttled() {
        let mut merge = Merge::default();
        let mut passes = |message| merge.take(message).is_some();
        let throttled = ApiError::from_reply(StatusCode::TOO_MANY_REQUESTS, b"", "/");
        assert!(passes(Message::Watched(Change::Following)) && passes(Message::Began));
        assert!(passes(Message::Watched(Change::Trouble(throttled))) && passes(Message::Ended(Ok(()))));
    }
}
