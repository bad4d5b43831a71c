//! Which Secrets the protected objects log in with, as far as the watches have seen.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::rule::NeededSecret;

/// A Secret's namespace and name.
pub type SecretKey = (String, String);

/// What the objects that need a Secret have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    pub rule: String,
    pub is_live: bool,
    pub needs_label: bool,
}

#[derive(Clone, Default)]
pub struct SecretNeeds(Arc<(Mutex<Registry>, Notify)>);

#[derive(Default)]
struct Registry {
    users: HashMap<SecretKey, BTreeMap<User, usize>>,
    changed: HashSet<SecretKey>,
}

/// One object's need. It counts until it is dropped.
pub struct SecretNeed {
    needs: SecretNeeds,
    key: SecretKey,
    user: User,
}

impl SecretNeeds {
    pub fn add(&self, rule: &str, secret: NeededSecret, is_live: bool) -> SecretNeed {
        let user = User { rule: rule.to_owned(), is_live, needs_label: secret.needs_label };
        let key = (secret.namespace, secret.name);
        let is_news = {
            let mut registry = self.0.0.lock();
            let count = registry.users.entry(key.clone()).or_default().entry(user.clone()).or_default();
            *count += 1;
            *count == 1
        };
        if is_news {
            self.note_change(key.clone());
        }
        SecretNeed { needs: self.clone(), key, user }
    }

    pub fn users(&self, key: &SecretKey) -> Vec<User> {
        self.0.0.lock().users.get(key).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub fn note_change(&self, key: SecretKey) {
        self.0.0.lock().changed.insert(key);
        self.0.1.notify_one();
    }

    /// Cancel-safe. Waits for Secrets that have changed, or whose users have.
    pub async fn changes(&self) -> HashSet<SecretKey> {
        self.0.1.notified().await;
        std::mem::take(&mut self.0.0.lock().changed)
    }

    pub fn all(&self) -> Vec<SecretKey> {
        self.0.0.lock().users.keys().cloned().collect()
    }
}

impl Drop for SecretNeed {
    fn drop(&mut self) {
        let mut registry = self.needs.0.0.lock();
        let Some(users) = registry.users.get_mut(&self.key) else { return };
        if let Some(count) = users.get_mut(&self.user).filter(|count| **count > 1) {
            *count -= 1;
            return;
        }
        users.remove(&self.user);
        if users.is_empty() {
            registry.users.remove(&self.key);
        }
        drop(registry);
        self.needs.note_change(self.key.clone());
    }
}
