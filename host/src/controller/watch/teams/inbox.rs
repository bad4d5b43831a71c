//! The events that wait for one lane, up to a bound.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::cluster::Kind;
use crate::object::Object;

/// Beyond this, the events give way to a list.
const MOST_BYTES: usize = 4 << 20;

pub enum Mail {
    List(Arc<Kind>),
    Seen(Object),
    Gone(Object),
}

pub struct Inbox {
    state: Mutex<State>,
    has_mail: Notify,
}

struct State {
    kind: Arc<Kind>,
    needs_a_list: bool,
    events: VecDeque<(Mail, usize)>,
    bytes: usize,
    /// The lane has no rule and no orphan.
    has_no_work: bool,
}

impl Inbox {
    pub fn new(kind: Arc<Kind>) -> Self {
        let state = State { kind, needs_a_list: true, events: VecDeque::new(), bytes: 0, has_no_work: false };
        Self { state: Mutex::new(state), has_mail: Notify::new() }
    }

    pub fn put(&self, mail: Mail) {
        let mut state = self.state.lock();
        let bytes = if let Mail::Seen(object) | Mail::Gone(object) = &mail { weight(object.json()) } else { 0 };
        (state.bytes, state.has_no_work) = (state.bytes + bytes, false);
        state.events.push_back((mail, bytes));
        if state.bytes > MOST_BYTES {
            (state.events, state.bytes, state.needs_a_list) = (VecDeque::new(), 0, true);
        }
        self.has_mail.notify_one();
    }

    pub fn ask_for_a_list(&self, kind: Arc<Kind>) {
        let mut state = self.state.lock();
        (state.kind, state.needs_a_list, state.has_no_work) = (kind, true, false);
        self.has_mail.notify_one();
    }

    /// Cancel-safe.
    pub async fn next(&self) -> Mail {
        loop {
            if let Some(mail) = self.take() {
                return mail;
            }
            self.has_mail.notified().await;
        }
    }

    fn take(&self) -> Option<Mail> {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.needs_a_list) {
            state.has_no_work = false;
            return Some(Mail::List(state.kind.clone()));
        }
        let (mail, bytes) = state.events.pop_front()?;
        (state.bytes, state.has_no_work) = (state.bytes - bytes, false);
        Some(mail)
    }

    pub fn set_has_no_work(&self, has_none: bool) {
        self.state.lock().has_no_work = has_none;
    }

    /// Whether the lane can go.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.has_no_work && !state.needs_a_list && state.events.is_empty()
    }
}

/// Roughly the memory that it takes.
fn weight(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight(field)).sum(),
        _ => 0,
    };
    64 + contents
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lane_that_falls_behind_gets_a_list_in_place_of_its_events() {
        let inbox = Inbox::new(Arc::new(Kind::secret()));
        let sort = || inbox.next().now_or_never().map(|mail| matches!(mail, Mail::List(_)));
        let put = |count| (0..count).for_each(|_| inbox.put(Mail::Seen(Object::new(json!("a".repeat(1 << 20))))));
        put(1);
        assert_eq!([sort(), sort(), sort()], [Some(true), Some(false), None]);
        put(4);
        assert_eq!([sort(), sort()], [Some(true), None]);
    }
}
