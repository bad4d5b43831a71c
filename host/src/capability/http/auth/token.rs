//! What a login gives.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::capability::cache::Cache;
use crate::capability::credentials::Fingerprint;

/// For a token whose server does not say.
pub const USUAL_LIFETIME: Duration = Duration::from_secs(300);
/// A server that refuses a new token lacks a permission and not a token. It is spared further logins this long.
const FUTILE_TIME: Duration = Duration::from_secs(30);

pub type Tokens = Cache<Fingerprint, Arc<Token>>;

pub struct Token {
    pub value: String,
    /// For AWS, the key's id and secret that go with the session token.
    pub key: Option<[String; 2]>,
    refused_when_new: Mutex<Option<Instant>>,
}

impl Token {
    pub fn new(value: String, key: Option<[String; 2]>) -> Self {
        Self { value, key, refused_when_new: Mutex::default() }
    }

    pub fn is_worth_replacing(&self) -> bool {
        self.refused_when_new.lock().is_none_or(|time| time.elapsed() > FUTILE_TIME)
    }

    pub fn note_refused_when_new(&self) {
        *self.refused_when_new.lock() = Some(Instant::now());
    }
}
