//! The system that the cleanups call. It notes etcd's revision at each call, which orders calls among the cluster's changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::history;
use crate::Api;

#[derive(Clone)]
pub struct Call {
    pub uid: String,
    /// From 1.
    pub step: usize,
    pub revision: u64,
    pub token: Option<String>,
    pub has_worked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Working,
    Failing,
    Hanging,
    /// It does the work, and the reply is an error.
    Forgetful,
    /// It puts this step off with a 202, and does the others.
    BusyAt(usize),
}

#[derive(Clone)]
pub struct Outside {
    url: String,
    etcd: Api,
    mood: Arc<Mutex<Mood>>,
    /// By the target's namespace.
    calls: Arc<Mutex<HashMap<String, Vec<Call>>>>,
}

impl Outside {
    pub async fn start(etcd: Api) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let outside = Self { url, etcd, mood: Arc::new(Mutex::new(Mood::Working)), calls: Arc::default() };
        let routes = axum::Router::new().route("/{namespace}/{uid}/{step}", axum::routing::delete(clean));
        tokio::spawn(axum::serve(listener, routes.with_state(outside.clone())).into_future());
        outside
    }

    /// One step of a cleanup, as `http-call` takes it.
    pub fn step(&self, step: usize) -> Value {
        let url = format!("{}/{{{{ object.metadata.namespace }}}}/{{{{ object.metadata.uid }}}}/{step}", self.url);
        json!({"method": "DELETE", "url": url, "interval": "500ms"})
    }

    /// A rule's `allow`.
    pub fn grants(&self) -> Value {
        json!({"http": [{"url": self.url, "methods": ["DELETE"]}]})
    }

    /// The same, logging in with the key `token` of this Secret of the target's namespace.
    pub fn grants_with(&self, secret: &str) -> Value {
        let mut grants = self.grants();
        grants["http"][0]["headers"] = json!({"X-Token": {"targetSecretKeyRef": {"name": secret, "key": "token"}}});
        grants
    }

    pub fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    pub fn calls(&self, namespace: &str) -> Vec<Call> {
        self.calls.lock().unwrap().get(namespace).cloned().unwrap_or_default()
    }

    pub async fn revision(&self) -> u64 {
        history::revision(&self.etcd).await
    }
}

async fn clean(
    State(outside): State<Outside>,
    Path((namespace, uid, step)): Path<(String, String, usize)>,
    headers: HeaderMap,
) -> StatusCode {
    let revision = outside.revision().await;
    let (has_worked, reply) = match *outside.mood.lock().unwrap() {
        Mood::BusyAt(busy) if busy == step => (false, Some(StatusCode::ACCEPTED)),
        Mood::Working | Mood::BusyAt(_) => (true, Some(StatusCode::NO_CONTENT)),
        Mood::Failing => (false, Some(StatusCode::SERVICE_UNAVAILABLE)),
        Mood::Forgetful => (true, Some(StatusCode::SERVICE_UNAVAILABLE)),
        Mood::Hanging => (false, None),
    };
    let token = headers.get("x-token").map(|token| token.to_str().unwrap().to_owned());
    outside.calls.lock().unwrap().entry(namespace).or_default().push(Call { uid, step, revision, token, has_worked });
    match reply {
        Some(status) => status,
        None => std::future::pending().await,
    }
}
