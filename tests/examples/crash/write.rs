//! Names each write by what it does, so that the same one is found again in a run whose order differs.

use std::collections::{BTreeSet, HashMap};

use epilogue_tests::Received;
use serde_json::Value;

const HEARTBEAT: &str = "heartbeat";

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Host,
    Command,
}

/// Gives names such as `host PATCH configmaps/a remove epilogue.dev/main 1`, where the number counts the repeats.
pub struct Namer {
    /// Each run has its own, so it is left out. It is the instance's name too.
    namespace: String,
    counts: HashMap<String, usize>,
    /// As it was last sent.
    ledger: Value,
}

pub fn is_heartbeat(name: &str) -> bool {
    name.contains(HEARTBEAT)
}

impl Namer {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), counts: HashMap::new(), ledger: Value::Null }
    }

    /// A read has no name. A write of the ledger has one for each part that it changes, since the host gathers
    /// changes as they come. The first name is the one to record.
    pub fn names(&mut self, writer: Writer, request: &Received) -> Vec<String> {
        // The reviews are questions, and store nothing.
        if request.method == "GET" || request.path.contains("/selfsubject") {
            return Vec::new();
        }
        let body = request.json();
        let (object, changes) = if let Some(ledger) = body["data"]["ledger.json"].as_str() {
            ("ledger".to_owned(), self.ledger_changes(ledger.parse().unwrap()))
        } else if request.path.contains("/events") {
            ("event".to_owned(), vec![format!("{} about {}", text(&body["reason"]), text(&body["regarding"]["name"]))])
        } else {
            (object(&request.path), vec![patch_change(&body)])
        };
        let writer = if writer == Writer::Host { "host" } else { "command" };
        let name = |change| {
            let name = format!("{writer} {} {object} {change}", request.method);
            let name = name.replace(&format!("{}.", self.namespace), "").replace(&self.namespace, "own");
            let count = self.counts.entry(name.clone()).or_default();
            *count += 1;
            format!("{name} {count}")
        };
        changes.into_iter().map(name).collect()
    }

    fn ledger_changes(&mut self, new: Value) -> Vec<String> {
        let old = std::mem::replace(&mut self.ledger, new);
        if old.is_null() {
            return vec!["whole".to_owned()];
        }
        let parts = differing(&old, &self.ledger).filter(|part| *part != "host").map(str::to_owned);
        let of_host = differing(&old["host"], &self.ledger["host"]).filter(|part| *part != HEARTBEAT);
        let changes: Vec<_> = parts.chain(of_host.map(|part| format!("host.{part}"))).collect();
        match changes.is_empty() {
            true if old["host"] == self.ledger["host"] => vec!["unchanged".to_owned()],
            true => vec![HEARTBEAT.to_owned()],
            false => changes,
        }
    }
}

fn differing<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a str> {
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys().map(String::as_str));
    BTreeSet::from_iter(keys).into_iter().filter(|key| old[key] != new[key])
}

/// As `configmaps/a`, or `namespacerules/web/status`.
fn object(path: &str) -> String {
    let path = path.split('?').next().unwrap().split_once("/v1/").map_or(path, |(_, rest)| rest);
    path.strip_prefix("namespaces/").and_then(|rest| rest.split_once('/')).map_or(path, |(_, rest)| rest).to_owned()
}

fn patch_change(patch: &Value) -> String {
    let Some(operations) = patch.as_array() else {
        let status = patch["metadata"]["annotations"].as_object().and_then(|all| all.values().next()?.as_str());
        let status: Value = status.and_then(|status| status.parse().ok()).unwrap_or_default();
        return format!("annotate {}", status["state"].as_str().unwrap_or("nothing"));
    };
    let value = |verb: &str, path: &str| {
        let is_it = |operation: &&Value| operation["op"] == verb && text(&operation["path"]).starts_with(path);
        operations.iter().find(is_it).map(|operation| &operation["value"])
    };
    if let Some(status) = value("add", "/status") {
        format!("say {}", text(&status["conditions"][0]["reason"]))
    } else if let Some(finalizers) = value("add", "/metadata/finalizers").and_then(Value::as_array) {
        format!("add {}", finalizers.last().map_or("", text))
    } else {
        format!("remove {}", value("test", "/metadata/finalizers/").map_or("annotations", text))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
