//! The owners that one watch has shown, and how current it is proven to be.
//!
//! A watch keeps the order of events. So once it shows the effect of a release that we sent at some time, it has shown
//! all that happened before that time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::index::{Entry, Index, Wanted};
use crate::catalog::LoadedRule;
use crate::object::{Identity, Object};
use crate::rule::Rule;

/// A release that the watch has not shown by now is no longer worth waiting for.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct View {
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    index: Index,
    /// The rules that the index is whole for. There are none during a list, whose objects prove nothing of the watch.
    rules: Vec<Arc<LoadedRule>>,
    current_as_of: Option<Instant>,
    /// By the object's UID, and the rule.
    releases: HashMap<(String, String), Release>,
}

/// The event can come before the reply, and proves something only if the patch succeeded.
struct Release {
    sent: Instant,
    has_succeeded: bool,
    was_shown: bool,
}

/// One object's place among the owners. It lasts until it is dropped.
pub struct Ownership {
    view: Arc<View>,
    pub entry: Arc<Entry>,
}

/// A release that is on its way.
pub struct Sending {
    view: Arc<View>,
    key: (String, String),
    has_succeeded: bool,
}

impl View {
    /// `earlier` is the object's last place under this rule.
    pub fn own(self: &Arc<Self>, earlier: Option<Ownership>, rule: &str, id: String, object: &Object) -> Ownership {
        let ownership = earlier.filter(|earlier| earlier.entry.id == id && Arc::ptr_eq(&earlier.view, self));
        let ownership = ownership
            .unwrap_or_else(|| Ownership { view: self.clone(), entry: Arc::new(Entry::new(rule, id, object)) });
        let index = &mut self.state.lock().index.0;
        _ = if object.is_deleting() { index.remove(&ownership.entry) } else { index.insert(ownership.entry.clone()) };
        ownership
    }

    pub fn set_whole_for(&self, rules: &[Arc<LoadedRule>]) {
        let mut state = self.state.lock();
        (state.rules, state.current_as_of, state.releases) = (rules.to_vec(), None, HashMap::new());
        drop(state);
        self.changes.send_replace(());
    }

    pub fn begin_release(self: &Arc<Self>, uid: &str, rule: &str) -> Sending {
        let key = (uid.to_owned(), rule.to_owned());
        let mut state = self.state.lock();
        if !state.rules.is_empty() {
            state
                .releases
                .insert(key.clone(), Release { sent: Instant::now(), has_succeeded: false, was_shown: false });
        }
        Sending { view: self.clone(), key, has_succeeded: false }
    }

    /// The watch has shown that a deleting object has lost the rule's finalizer, or has gone.
    pub fn saw_release(&self, uid: &str, rule: &str) {
        self.update(&(uid.to_owned(), rule.to_owned()), |release| release.was_shown = true);
    }

    pub fn find(&self, wanted: &Wanted<'_>, known: &BTreeSet<String>) -> Option<Identity> {
        self.state.lock().index.find(wanted, known)
    }

    /// Ends once the view is proven to have all the rule's owners as of `time`.
    pub async fn proven(&self, rule: &Rule, time: Instant) {
        _ = self.changes.subscribe().wait_for(|()| self.is_proven(rule, time)).await;
    }

    /// Ends once no release is on its way that could prove that.
    pub async fn out_of_proofs(&self, time: Instant) {
        let may_prove = |release: &Release| release.sent >= time && release.sent.elapsed() < PATIENCE;
        let mut changes = self.changes.subscribe();
        let wait = changes.wait_for(|()| !self.state.lock().releases.values().any(may_prove));
        _ = tokio::time::timeout(PATIENCE, wait).await;
    }

    fn is_proven(&self, rule: &Rule, time: Instant) -> bool {
        let state = self.state.lock();
        state.current_as_of >= Some(time) && state.rules.iter().any(|known| known.rule.selects_like(rule))
    }

    fn update(&self, key: &(String, String), change: impl FnOnce(&mut Release)) {
        let mut state = self.state.lock();
        let Some(release) = state.releases.get_mut(key) else { return };
        change(release);
        if release.has_succeeded && release.was_shown {
            state.current_as_of = Some(release.sent).max(state.current_as_of);
            state.releases.remove(key);
            drop(state);
            self.changes.send_replace(());
        }
    }
}

impl Sending {
    pub fn succeed(mut self) {
        self.has_succeeded = true;
        self.view.update(&self.key, |release| release.has_succeeded = true);
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        if !self.has_succeeded {
            self.view.state.lock().releases.remove(&self.key);
            self.view.changes.send_replace(());
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.view.state.lock().index.0.remove(&self.entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::for_test;

    #[tokio::test(start_paused = true)]
    async fn only_the_event_of_our_own_successful_release_proves_anything() {
        let rule =
            |id| for_test(&format!("{{plugin: p, match: [{{apiVersion: v1, kind: Pod}}], resource: {{id: {id}}}}}"));
        let (view, start) = (Arc::new(View::default()), Instant::now());
        let release = |uid, is_shown, succeeds| {
            let sending = view.begin_release(uid, "test");
            if is_shown {
                view.saw_release(uid, "test");
            }
            if succeeds {
                sending.succeed();
            }
            view.is_proven(&rule("a"), start)
        };
        assert!(!release("during a list", true, true));
        view.set_whole_for(&[LoadedRule::new(rule("a"), Err(String::new()))]);
        assert!(!release("by someone else", true, false) && !release("unseen", false, true));
        assert!(release("seen", true, true));
        assert!(!view.is_proven(&rule("b"), start) && !view.is_proven(&rule("a"), start + Duration::from_millis(1)));
        view.set_whole_for(&[]);
        assert!(!view.is_proven(&rule("a"), start));
    }
}
