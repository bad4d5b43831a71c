//! An API server in memory, for ConfigMaps, Leases and Events. It needs no socket, so the clock can stay paused.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::capability::apply_patch;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub body: Value,
}

pub enum Fault {
    Refuse(u16, &'static str),
    Delay(Duration),
    /// Someone else's merge patch gets in first.
    Race(Value),
}

type Injector = Box<dyn FnMut(&Seen) -> Option<Fault> + Send>;
type Answer = Result<Value, (u16, Value)>;

#[derive(Clone, Default)]
pub struct Api {
    objects: Arc<Mutex<BTreeMap<String, Value>>>,
    /// Each change's path and watch event. The resource version is its position, counted from 1.
    changes: watch::Sender<Vec<(String, Value)>>,
    mutes: watch::Sender<()>,
    cuts: watch::Sender<()>,
    lag: Arc<Mutex<Duration>>,
    seen: Arc<Mutex<Vec<Seen>>>,
    injector: Arc<Mutex<Option<Injector>>>,
}

impl Api {
    pub fn client(&self) -> kube::Client {
        let api = self.clone();
        let serve = move |request| {
            let api = api.clone();
            async move { Ok::<_, Infallible>(api.serve(request).await) }
        };
        kube::Client::new(tower::service_fn(serve), "default")
    }

    pub fn inject(&self, injector: impl FnMut(&Seen) -> Option<Fault> + Send + 'static) {
        *self.injector.lock() = Some(Box::new(injector));
    }

    pub fn heal(&self) {
        *self.injector.lock() = None;
    }

    /// The host's requests with this method whose path ends like this.
    pub fn seen(&self, method: &str, path_end: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.method == method && seen.path.ends_with(path_end)).cloned().collect()
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        self.objects.lock().get(path).cloned()
    }

    pub fn create(&self, collection: &str, mut object: Value) -> Value {
        object["metadata"]["uid"] = format!("uid-{}", fastrand::u64(..)).into();
        object["metadata"]["namespace"] = collection.split("namespaces/").nth(1).unwrap().split('/').next().into();
        self.store(&format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap()), object)
    }

    pub fn patch(&self, path: &str, patch: &Value) -> Answer {
        let mut object = self.get(path).ok_or_else(|| not_found(path))?;
        // The API server lets a test for null pass where the field is absent.
        object["metadata"].as_object_mut().unwrap().entry("finalizers").or_insert(Value::Null);
        let patched = apply_patch(object, patch).map_err(|error| status(422, &error.message))?;
        Ok(self.store(path, patched))
    }

    /// Changes the store with no event, as if each watch had missed it.
    pub fn unwatched(&self, change: impl FnOnce()) {
        let before = self.changes.borrow().len();
        change();
        self.changes.send_modify(|changes| changes[before..].iter_mut().for_each(|(path, _)| path.clear()));
    }

    /// Takes the resource version back, and leaves the objects as they are.
    pub fn rewind(&self, versions: usize) {
        self.changes.send_modify(|changes| changes.truncate(changes.len() - versions));
    }

    pub fn store(&self, path: &str, mut object: Value) -> Value {
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = (self.changes.borrow().len() + 1).to_string().into();
        if metadata["finalizers"].as_array().is_none_or(Vec::is_empty) {
            metadata.as_object_mut().unwrap().remove("finalizers");
        }
        let is_gone = metadata["deletionTimestamp"].is_string() && metadata["finalizers"].is_null();
        match is_gone {
            true => self.objects.lock().remove(path),
            false => self.objects.lock().insert(path.to_owned(), object.clone()),
        };
        let event = json!({"type": if is_gone { "DELETED" } else { "MODIFIED" }, "object": object});
        self.changes.send_modify(|changes| changes.push((path.to_owned(), event)));
        object
    }

    async fn serve(self, request: http::Request<kube::client::Body>) -> http::Response<axum::body::Body> {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        let seen = Seen { method: head.method.to_string(), path: head.uri.path().to_owned(), body };
        let query: BTreeMap<_, _> =
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        self.seen.lock().push(seen.clone());
        let fault = self.injector.lock().as_mut().and_then(|injector| injector(&seen));
        match fault {
            Some(Fault::Refuse(code, message)) => return reply(Err(status(code, message))),
            Some(Fault::Delay(time)) => tokio::time::sleep(time).await,
            Some(Fault::Race(patch)) => _ = self.patch(&seen.path, &patch),
            None => {}
        }
        if query.contains_key("watch") {
            return self.watch(seen.path, &query);
        }
        reply(self.answer(seen))
    }

    fn answer(&self, Seen { method, path, body, .. }: Seen) -> Answer {
        let resources = |kind: &str| {
            let plural = format!("{}s", kind.to_lowercase());
            let resource = json!({"name": plural, "singularName": "", "kind": kind, "namespaced": true, "verbs": []});
            Ok(json!({"groupVersion": "", "resources": [resource]}))
        };
        match (method.as_str(), path.rsplit('/').next().unwrap()) {
            ("GET", "v1") => resources(if path == "/api/v1" { "ConfigMap" } else { "Lease" }),
            ("GET", "configmaps" | "leases") => {
                let objects = self.objects.lock();
                let items: Vec<_> = objects.iter().filter(|(at, _)| is_in(at, &path)).map(|(_, item)| item).collect();
                Ok(json!({"metadata": {"resourceVersion": self.changes.borrow().len().to_string()}, "items": items}))
            }
            ("GET", _) => self.get(&path).ok_or_else(|| not_found(&path)),
            ("POST", "selfsubjectaccessreviews") => Ok(json!({"spec": {}, "status": {"allowed": true}})),
            ("POST", "events") => Ok(body),
            ("POST", _) => Ok(self.create(&path, body)),
            ("PUT", _) => {
                let stored = self.get(&path).ok_or_else(|| not_found(&path))?;
                let is_current = stored["metadata"]["resourceVersion"] == body["metadata"]["resourceVersion"];
                if is_current { Ok(self.store(&path, body)) } else { Err(status(409, "it has been modified")) }
            }
            ("PATCH", _) => self.patch(&path, &body),
            _ => Err(status(405, "not supported")),
        }
    }

    /// The open watches deliver nothing more, and never end.
    pub fn mute(&self) {
        self.mutes.send_replace(());
    }

    /// The open watches end.
    pub fn sever(&self) {
        self.cuts.send_replace(());
    }

    /// Watches take this long over each event.
    pub fn lag(&self, time: Duration) {
        *self.lag.lock() = time;
    }

    fn watch(&self, collection: String, query: &BTreeMap<String, String>) -> http::Response<axum::body::Body> {
        let start = (self.changes.subscribe(), query["resourceVersion"].parse::<usize>().unwrap());
        let changes = futures::stream::unfold(start, async |(mut changes, next)| {
            let change = changes.wait_for(|all| all.len() > next).await.ok()?[next].clone();
            Some((change, (changes, next + 1)))
        });
        let (mutes, time) = (self.mutes.subscribe(), Duration::from_secs(query["timeoutSeconds"].parse().unwrap()));
        let is_muted = move || mutes.has_changed().unwrap_or_default();
        let is_muted_by_then = is_muted.clone();
        let (mut cuts, lag) = (self.cuts.subscribe(), self.lag.clone());
        let end = async move {
            if tokio::time::timeout(time, cuts.changed()).await.is_err() && is_muted_by_then() {
                std::future::pending().await
            }
        };
        let lines = changes
            .filter(move |(path, _)| std::future::ready(is_in(path, &collection) && !is_muted()))
            .then(move |(_, event)| {
                let lag = *lag.lock();
                async move {
                    if !lag.is_zero() {
                        tokio::time::sleep(lag).await;
                    }
                    Ok::<_, Infallible>(Bytes::from(format!("{event}\n")))
                }
            })
            .take_until(end);
        http::Response::new(axum::body::Body::from_stream(lines))
    }
}

fn is_in(path: &str, collection: &str) -> bool {
    path.starts_with(collection) || (collection == "/api/v1/configmaps" && path.contains("/configmaps/"))
}

fn status(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"status": "Failure", "code": code, "message": message}))
}

fn not_found(path: &str) -> (u16, Value) {
    let mut steps = path.rsplit('/');
    (404, json!({"code": 404, "message": "not found", "details": {"name": steps.next(), "kind": steps.next()}}))
}

fn reply(answer: Answer) -> http::Response<axum::body::Body> {
    let (code, body) = answer.map_or_else(|failure| failure, |object| (200, object));
    http::Response::builder().status(code).body(body.to_string().into()).unwrap()
}
