//! The owners that one watch has shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::index::{Entry, Index, Wanted};
use crate::catalog::LoadedRule;
use crate::controller::proof::Proof;
use crate::object::{Identity, Object};
use crate::rule::Rule;

#[derive(Default)]
pub struct View {
    state: Mutex<State>,
    pub proof: Arc<Proof>,
}

#[derive(Default)]
struct State {
    index: Index,
    /// The rules that the index is whole for. There are none during a list.
    rules: Vec<Arc<LoadedRule>>,
}

/// One object's place among the owners. It lasts until it is dropped.
pub struct Ownership {
    view: Arc<View>,
    pub entry: Arc<Entry>,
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
        self.state.lock().rules = rules.to_vec();
    }

    pub fn find(&self, wanted: &Wanted<'_>, known: &BTreeSet<String>) -> Option<Identity> {
        self.state.lock().index.find(wanted, known)
    }

    /// Ends once the view is proven to have all the rule's owners as of `time`.
    pub async fn proven(&self, rule: &Rule, time: Instant) {
        let is_whole = || self.state.lock().rules.iter().any(|known| known.rule.selects_like(rule));
        self.proof.wait_until(|| self.proof.covers(time) && is_whole()).await;
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.view.state.lock().index.0.remove(&self.entry);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::cluster::{Change, Patched};
    use crate::rule::for_test;

    #[tokio::test(start_paused = true)]
    async fn a_proven_watch_speaks_only_for_the_rules_that_it_has_listed_for() {
        let rule =
            |id| for_test(&format!("{{plugin: p, match: [{{apiVersion: v1, kind: Pod}}], resource: {{id: {id}}}}}"));
        let (view, start, object) = (View::default(), Instant::now(), Object::new(json!({"metadata": {"uid": "u"}})));
        let is_proven = |id| view.proven(&rule(id), start).now_or_never().is_some();
        view.set_whole_for(&[LoadedRule::new(rule("a"), Err(String::new()))]);
        view.proof.follow(&Change::Listed);
        assert!(!is_proven("a"));

        view.proof.begin_patch("u").unwrap().succeed(Patched::of(&object));
        view.proof.follow(&Change::Gone(object));
        assert!(is_proven("a") && !is_proven("b"));
        view.set_whole_for(&[]);
        assert!(!is_proven("a"));
    }
}
