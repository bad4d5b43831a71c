//! How current one watch is proven to be.
//!
//! A watch keeps the order of events. So once it shows the effect of a release that we sent at some time, it has shown
//! all that happened before that time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::cluster::{Change, Patched};
use crate::object::Object;

/// How much older than the question a proof may be. With no margin, cleanups would all wait for each other's release.
pub const MARGIN: Duration = Duration::from_millis(250);
/// A patch that the watch has not shown by now is no longer worth waiting for.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Proof {
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// False during a list, whose objects prove nothing of the watch.
    is_following: bool,
    current_as_of: Option<Instant>,
    /// By the object's UID.
    patches: HashMap<String, Vec<Patch>>,
    last_number: u64,
}

/// The event can come before the reply, and proves something only if the patch succeeded.
struct Patch {
    number: u64,
    sent: Instant,
    reply: Option<Patched>,
    shown: Vec<Patched>,
    is_gone: bool,
}

/// A release that is on its way.
pub struct Sending {
    proof: Arc<Proof>,
    uid: String,
    number: u64,
    reply: Option<Patched>,
}

impl Proof {
    /// Every earlier change must have been dispatched.
    pub fn follow(&self, change: &Change) {
        match change {
            Change::Listing(_) | Change::Resyncing => self.withdraw(),
            Change::Listed | Change::Resynced(Ok(())) => self.state.lock().is_following = true,
            // Another connection may lead to another API server.
            Change::Following | Change::Trouble(_) => {
                let mut state = self.state.lock();
                state.current_as_of = None;
                state.patches.retain(|_, patches| patches.iter().all(|patch| patch.shown.is_empty() && !patch.is_gone));
            }
            Change::Seen(object) => self.note_event(object, |patch| patch.shown.push(Patched::of(object))),
            Change::Gone(object) => self.note_event(object, |patch| patch.is_gone = true),
            Change::Found(_) | Change::Resynced(Err(_)) => {}
        }
    }

    /// Until the end of the next list.
    pub fn withdraw(&self) {
        let mut state = self.state.lock();
        *state = State { last_number: state.last_number, ..State::default() };
        drop(state);
        self.changes.send_replace(());
    }

    /// Call it just before the patch is sent.
    pub fn begin_patch(self: &Arc<Self>, uid: &str) -> Option<Sending> {
        let mut state = self.state.lock();
        if !state.is_following {
            return None;
        }
        state.last_number += 1;
        let number = state.last_number;
        let patch = Patch { number, sent: Instant::now(), reply: None, shown: Vec::new(), is_gone: false };
        state.patches.entry(uid.to_owned()).or_default().push(patch);
        Some(Sending { proof: self.clone(), uid: uid.to_owned(), number, reply: None })
    }

    pub fn current_as_of(&self) -> Option<Instant> {
        self.state.lock().current_as_of
    }

    pub fn covers(&self, time: Instant) -> bool {
        self.current_as_of() >= Some(time)
    }

    /// Asks again each time that the proof changes.
    pub async fn wait_until(&self, holds: impl Fn() -> bool) {
        _ = self.changes.subscribe().wait_for(|()| holds()).await;
    }

    /// Ends once no patch is on its way that could cover `time`.
    pub async fn out_of_patches(&self, time: Instant) {
        let may_prove = |patch: &Patch| patch.sent >= time && patch.sent.elapsed() < PATIENCE;
        let none_left = || !self.state.lock().patches.values().flatten().any(may_prove);
        _ = tokio::time::timeout(PATIENCE, self.wait_until(none_left)).await;
    }

    fn note_event(&self, object: &Object, note: impl FnMut(&mut Patch)) {
        self.update(object.uid(), |patches| patches.iter_mut().for_each(note));
    }

    fn update(&self, uid: &str, change: impl FnOnce(&mut Vec<Patch>)) {
        let mut state = self.state.lock();
        let Some(patches) = state.patches.get_mut(uid) else { return };
        change(patches);
        let proven = patches.extract_if(.., |patch| patch.is_proof()).map(|patch| patch.sent).max();
        if patches.is_empty() {
            state.patches.remove(uid);
        }
        state.current_as_of = state.current_as_of.max(proven);
        drop(state);
        self.changes.send_replace(());
    }
}

impl Patch {
    /// The reply to a patch that removes the last finalizer has the *old* version. The event for that version still has
    /// the finalizer, so it does not pass for the patch's own.
    fn is_proof(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| self.is_gone || self.shown.contains(reply))
    }
}

impl Sending {
    pub fn succeed(mut self, reply: Patched) {
        self.reply = Some(reply);
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.proof.update(&self.uid, |patches| {
            patches.retain_mut(|patch| {
                if patch.number == self.number {
                    patch.reply = self.reply.take();
                }
                patch.number != self.number || patch.reply.is_some()
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(version: &str, finalizers: &[&str]) -> Object {
        Object::new(json!({"metadata": {"uid": "u", "resourceVersion": version, "finalizers": finalizers}}))
    }

    /// Whether a patch is proof, with these events before and after its reply.
    fn proves(before: &[Change], reply: Option<Object>, after: &[Change]) -> bool {
        let (proof, start) = (Arc::new(Proof::default()), Instant::now());
        proof.follow(&Change::Listed);
        let sending = proof.begin_patch("u").unwrap();
        before.iter().for_each(|change| proof.follow(change));
        match reply {
            Some(reply) => sending.succeed(Patched::of(&reply)),
            None => drop(sending),
        }
        after.iter().for_each(|change| proof.follow(change));
        assert!(!proof.covers(start + Duration::from_millis(1)));
        proof.covers(start)
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_event_of_our_own_successful_patch_proves_anything() {
        let (gone, seen) = (|| Change::Gone(object("9", &[])), |version| Change::Seen(object(version, &["a"])));
        let (last_removed, added) = (|| Some(object("1", &[])), || Some(object("2", &["a"])));
        assert!(proves(&[gone()], last_removed(), &[]) && proves(&[], last_removed(), &[gone()]));
        assert!(proves(&[seen("2"), seen("3")], added(), &[]) && proves(&[seen("1")], added(), &[seen("2")]));

        assert!(!proves(&[], added(), &[]) && !proves(&[], added(), &[seen("1")]));
        assert!(!proves(&[], last_removed(), &[seen("1")]), "the old version passed for the new one");
        assert!(!proves(&[gone()], None, &[gone()]), "someone else removed it");
    }

    #[tokio::test(start_paused = true)]
    async fn a_proof_covers_one_connection_and_no_list() {
        let (gone, reply) = (|| Change::Gone(object("9", &[])), || Some(object("1", &[])));
        assert!(!proves(&[], reply(), &[gone(), Change::Following]));
        assert!(!proves(&[gone(), Change::Following], reply(), &[]));
        assert!(!proves(&[], reply(), &[gone(), Change::Resyncing]));
        assert!(!proves(&[Change::Resyncing, Change::Resynced(Ok(()))], reply(), &[gone()]));
        assert!(Arc::new(Proof::default()).begin_patch("u").is_none());
    }
}
