//! Turns a run of `epilogue try` into an offline case.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::format::{Case, CaseCause, Exchange, ExpectedCall, Given, Mapping, SqlExchange, Step, TcpExchange};
use super::observed::Observed;
use super::runner::CaseRunner;
use super::scrub::Scrubber;
use super::{cluster, compare};
use crate::capability::{Call, DryRun, Entry, HttpCall, KubernetesCall, MASK, SqlCall, TcpCall, json_or_text};
use crate::catalog::Catalog;
use crate::cluster::Kind;
use crate::object::Object;
use crate::outcome::Cause;

/// The others are noise, or may be credentials.
const KEPT_HEADERS: [&str; 5] = ["content-type", "etag", "link", "location", "retry-after"];

pub struct Recording<'a> {
    pub rule: &'a str,
    pub kind: &'a Kind,
    pub target: &'a Object,
    pub cause: Cause,
    pub effects: &'a DryRun,
    pub observed: &'a Observed,
    pub scrubber: &'a Scrubber,
}

/// Returns one YAML document, and what a person should know about it.
pub async fn record(recording: Recording<'_>, catalog: &Catalog) -> Result<(String, Vec<String>)> {
    let mut case = recording.inputs();
    // Offline the writes take effect, so what to expect has to come from an offline run.
    let replay = async { CaseRunner::new(&case, catalog).await?.attempt().await };
    let replayed = replay.await.map_err(|problem| anyhow!("the run cannot be replayed: {problem}"))?;
    let (ending, live) = (replayed.ending().0, recording.observed.ending().0);
    let calls = replayed.entries.iter().filter_map(Entry::call);
    let calls = calls.map(|call| ExpectedCall::Line(recording.pattern(&compare::line(call)))).collect();
    case.attempts.push(Step { given: Given::default(), calls: Some(calls), outcome: ending, reason: None });
    let yaml = serde_saphyr::to_string(&case)?;

    let mut notes = Vec::new();
    if ending != live {
        notes.push(format!(
            "the case expects {}, not {}: offline, writes take effect and Secrets hold no data",
            ending.name(),
            live.name()
        ));
    }
    match super::read("the case", yaml.as_bytes()).as_deref() {
        Ok([written]) => {
            let failure = super::run(written, catalog).await.failure.unwrap_or_default();
            notes.extend(failure.lines().next().map(|why| format!("the case does not pass yet: {why}")));
        }
        Ok(_) => {}
        Err(faults) => notes.extend(faults.iter().map(|fault| format!("the case has to be trimmed: {fault}"))),
    }
    Ok((yaml, notes))
}

impl Recording<'_> {
    fn inputs(&self) -> Case {
        let calls = || self.observed.entries.iter().filter_map(Entry::call);
        let sent = || calls().filter(|call| !call.was_refused());
        let mut kinds = Vec::from_iter(cluster::correction(&self.kind.name, Some(self.kind)));
        for (name, kind) in self.effects.kinds.lock().iter() {
            kinds.extend(cluster::correction(name, kind.as_deref()).filter(|entry| !kinds.contains(entry)));
        }
        // By name. A whole object replaces one that was read as metadata.
        let mut cluster: BTreeMap<String, Value> = BTreeMap::new();
        let spared = self.effects.spared.lock().clone();
        for object in calls().filter(|call| call.is_read()).flat_map(objects_read).chain(spared) {
            let metadata = &object["metadata"];
            let name =
                format!("{} {} {} {}", object["kind"], metadata["namespace"], metadata["name"], object["apiVersion"]);
            let size = |object: &Value| object.as_object().map_or(0, Mapping::len);
            if metadata["uid"] != self.target.uid()
                && cluster.get(&name).is_none_or(|known| size(known) < size(&object))
            {
                cluster.insert(name, object);
            }
        }
        let mapping = |object: &Value| self.scrubber.object(object).as_object().cloned().unwrap_or_default();
        Case {
            name: Some(format!("{} on {} {}", self.rule, self.target.kind(), self.target.identity())),
            rule: Some(self.rule.to_owned()),
            cause: if self.cause == Cause::Retired { CaseCause::Retired } else { CaseCause::Deleted },
            object: mapping(self.target.json()),
            cluster: cluster.values().map(mapping).collect(),
            kinds,
            http: sent()
                .filter_map(|call| match call {
                    Call::Http(call) => Some(self.exchange(call)),
                    _ => None,
                })
                .collect(),
            sql: sent()
                .filter_map(|call| if let Call::Sql(call) = call { Some(self.sql_exchange(call)) } else { None })
                .collect(),
            tcp: self
                .tcp_exchanges(sent().filter_map(|call| if let Call::Tcp(call) = call { Some(call) } else { None })),
            ..Case::default()
        }
    }

    fn exchange(&self, call: &HttpCall) -> Exchange {
        let request = self.pattern(&call.line);
        let Ok(response) = &call.reply else {
            let error = call.reply.as_ref().err().map(|error| self.scrubber.text(&error.message));
            return Exchange { request, error, ..Exchange::default() };
        };
        let headers = response.headers.iter().filter(|(name, _)| KEPT_HEADERS.contains(&name.as_str()));
        Exchange {
            request,
            status: Some(response.status),
            headers: headers.map(|(name, value)| (name.clone(), self.scrubber.text(value))).collect(),
            body: self.scrubber.value(&json_or_text(&response.body)),
            error: None,
        }
    }

    fn sql_exchange(&self, call: &SqlCall) -> SqlExchange {
        let statement = self.pattern(&call.statement);
        let reply = match &call.reply {
            Ok(reply) => self.scrubber.rows(reply),
            Err(error) => {
                return SqlExchange {
                    statement,
                    error: Some(self.scrubber.text(&error.message)),
                    ..SqlExchange::default()
                };
            }
        };
        let text = |field: &str| reply["error"][field].as_str().map(str::to_owned);
        SqlExchange {
            statement,
            columns: Vec::deserialize(&reply["columns"]).unwrap_or_default(),
            rows: Vec::deserialize(&reply["rows"]).unwrap_or_default(),
            count: reply["count"].as_u64(),
            sqlstate: text("sqlstate"),
            error: text("message"),
        }
    }

    /// What was received counts as the reply to the last connect or send for that address.
    fn tcp_exchanges<'a>(&self, calls: impl Iterator<Item = &'a TcpCall>) -> Vec<TcpExchange> {
        let mut exchanges: Vec<(TcpExchange, Vec<u8>)> = Vec::new();
        for call in calls {
            if call.verb != "receive" {
                let send = call.body.as_str().map(|sent| self.pattern(sent));
                let error = call.reply.as_ref().err().map(|error| self.scrubber.text(&error.message));
                exchanges.push((
                    TcpExchange { address: call.address.clone(), send, error, ..TcpExchange::default() },
                    Vec::new(),
                ));
            } else if let (Ok(bytes), Some((last, received))) =
                (&call.reply, exchanges.iter_mut().rfind(|(exchange, _)| exchange.address == call.address))
            {
                last.close |= bytes.is_empty();
                received.extend(bytes);
            }
        }
        let with_reply = |(exchange, received)| match String::from_utf8(self.scrubber.bytes(received)) {
            Ok(reply) => TcpExchange { reply, ..exchange },
            Err(binary) => TcpExchange { reply_base64: BASE64_STANDARD.encode(binary.as_bytes()), ..exchange },
        };
        exchanges.into_iter().map(with_reply).collect()
    }

    fn pattern(&self, line: &str) -> String {
        self.scrubber.text(line).replace(MASK, "*")
    }
}

fn objects_read(call: &Call) -> Vec<Value> {
    let Call::Kubernetes(KubernetesCall { verb, collection, reply: Ok(json), .. }) = call else { return Vec::new() };
    let mut objects =
        if *verb == "list" { json["items"].as_array().cloned().unwrap_or_default() } else { vec![json.clone()] };
    // List items and metadata-only objects do not say what kind they are.
    for fields in objects.iter_mut().filter_map(Value::as_object_mut) {
        fields.insert("apiVersion".to_owned(), collection.api_version.as_str().into());
        fields.insert("kind".to_owned(), collection.kind.as_str().into());
    }
    objects
}
