//! One budget, across the host, for the large replies that plugins receive.
//!
//! A reply is copied into the guest's memory and stays there, so an attempt keeps its share until it ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// The most that a plugin receives from one call.
pub const MAX_REPLY_BYTES: usize = 8 << 20;
/// A reply up to this size never waits, so rules with ordinary replies do not notice the others.
const FREE_BYTES: usize = 128 << 10;
const RULE_BYTES: usize = 2 * MAX_REPLY_BYTES;
const HOST_BYTES: usize = 3 * RULE_BYTES;

static HOST: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(HOST_BYTES)));

/// The part of the host's budget that one rule may take.
#[derive(Clone)]
pub struct ReplyShare(Arc<Semaphore>);

impl Default for ReplyShare {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(RULE_BYTES)))
    }
}

/// What one attempt holds: room for its largest reply so far.
pub struct ReplyRoom {
    share: ReplyShare,
    /// From the rule's share, and from the host's budget.
    held: Mutex<Vec<OwnedSemaphorePermit>>,
    is_waiting: AtomicBool,
}

pub enum ReadError<E> {
    TooLarge,
    Failed(E),
}

impl ReplyRoom {
    pub fn new(share: ReplyShare) -> Self {
        Self { share, held: Mutex::default(), is_waiting: AtomicBool::new(false) }
    }

    /// Stays true if the attempt is cut short while it waits.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::Relaxed)
    }

    /// `length` is what the reply says of itself.
    pub async fn read<E>(
        &self,
        body: impl Stream<Item = Result<Bytes, E>>,
        length: Option<u64>,
    ) -> Result<Vec<u8>, ReadError<E>> {
        let length = length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if length.is_some_and(|length| length > MAX_REPLY_BYTES) {
            return Err(ReadError::TooLarge);
        }
        let (mut body, mut bytes) = (std::pin::pin!(body), Vec::new());
        if length.is_none_or(|length| length <= FREE_BYTES) && read_up_to(&mut body, &mut bytes, FREE_BYTES).await? {
            return Ok(bytes);
        }
        let (mut held, need) = (self.held.lock().await, length.unwrap_or(MAX_REPLY_BYTES));
        let had = held.first().map_or(0, OwnedSemaphorePermit::num_permits);
        if had < need {
            // Attempts that held some room while they waited for more could wait for each other.
            held.clear();
            let mut taken = Vec::new();
            self.is_waiting.store(true, Ordering::Relaxed);
            for budget in [&self.share.0, &HOST] {
                taken.extend(budget.clone().acquire_many_owned(need as u32).await);
            }
            self.is_waiting.store(false, Ordering::Relaxed);
            *held = taken;
        }
        bytes.reserve_exact(need.saturating_sub(bytes.len()));
        let is_whole = read_up_to(&mut body, &mut bytes, need).await;
        let surplus = need.saturating_sub(had.max(bytes.len()));
        held.iter_mut().for_each(|permit| drop(permit.split(surplus)));
        bytes.shrink_to_fit();
        if is_whole? { Ok(bytes) } else { Err(ReadError::TooLarge) }
    }
}

/// False if the body has more than `limit` bytes.
async fn read_up_to<E>(
    body: &mut (impl Stream<Item = Result<Bytes, E>> + Unpin),
    bytes: &mut Vec<u8>,
    limit: usize,
) -> Result<bool, ReadError<E>> {
    while let Some(chunk) = body.next().await {
        bytes.extend_from_slice(&chunk.map_err(ReadError::Failed)?);
        if bytes.len() > limit {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// The reply's length, or `None` if it has to wait.
    fn read(room: &ReplyRoom, bytes: usize, says_length: bool) -> Option<Option<usize>> {
        let whole = Bytes::from(vec![0; bytes]);
        let chunks = (0..bytes).step_by(1 << 20).map(|at| Ok::<_, ()>(whole.slice(at..bytes.min(at + (1 << 20)))));
        let read = room.read(futures::stream::iter(chunks), says_length.then_some(bytes as u64)).now_or_never()?;
        Some(read.ok().map(|bytes| bytes.len()))
    }

    #[test]
    fn a_rules_large_replies_wait_for_its_attempts_to_end_and_small_ones_do_not() {
        let share = ReplyShare::default();
        let [a, b, c] = [(); 3].map(|()| ReplyRoom::new(share.clone()));
        for (room, bytes, says_length) in
            [(&a, 1 << 20, false), (&b, 8 << 20, true), (&a, 7 << 20, true), (&b, 5 << 20, false)]
        {
            assert_eq!(read(room, bytes, says_length), Some(Some(bytes)));
        }
        assert_eq!([read(&c, 2 << 20, true), read(&c, FREE_BYTES, false)], [None, Some(Some(FREE_BYTES))]);
        assert_eq!(read(&ReplyRoom::new(ReplyShare::default()), 8 << 20, true), Some(Some(8 << 20)));
        assert!(c.is_waiting() && !b.is_waiting());
        drop(a);
        assert_eq!([read(&c, 2 << 20, true), read(&c, (8 << 20) + 1, false)], [Some(Some(2 << 20)), Some(None)]);
    }
}
