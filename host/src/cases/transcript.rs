//! One attempt, for people to read.

use serde::Serialize;
use serde_json::Value;

use super::cluster::Traffic;
use super::observed::Observed;
use super::scrub::Scrubber;
use crate::capability::{Call, Entry, MASK};
use crate::outcome::Outcome;
use crate::text;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Transcript {
    steps: Vec<Line>,
    pub outcome: &'static str,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_ms: Option<u128>,
    /// The plugin got a made-up reply on its way to this outcome.
    pub guess: bool,
    /// In an offline case, the requests that reached the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Traffic>,
}

#[derive(Serialize)]
struct Line {
    /// read, sent, withheld, refused or log.
    what: &'static str,
    text: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    body: Value,
    #[serde(skip_serializing_if = "String::is_empty")]
    reply: String,
}

impl Transcript {
    pub fn new(observed: &Observed, is_dry_run: bool, scrubber: &Scrubber) -> Self {
        let line = |entry: &Entry| match entry {
            // The call's own line says so.
            Entry::Log(text) if text.starts_with("denied: ") => None,
            Entry::Log(text) => {
                Some(Line { what: "log", text: scrubber.text(text), body: Value::Null, reply: String::new() })
            }
            Entry::Call(call) => Some(Line::of(call, is_dry_run, scrubber)),
        };
        let steps: Vec<_> = observed.entries.iter().filter_map(line).collect();
        let (ending, reason) = observed.ending();
        Self {
            guess: steps.iter().any(|step| step.what == "withheld"),
            steps,
            cluster: None,
            outcome: ending.name(),
            reason: scrubber.text(reason),
            delay_ms: match &observed.outcome {
                Outcome::Wait { delay, .. } => Some(delay.as_millis()),
                _ => None,
            },
        }
    }

    pub fn text(&self) -> String {
        let mut printed = String::new();
        let mut row = |label: &str, text: &str| printed += &format!("  {label:10}{}\n", text::printable(text, 4096));
        let first_guess = self.steps.iter().position(|step| step.what == "withheld");
        for (index, Line { what, text, body, reply }) in self.steps.iter().enumerate() {
            row(what, &if reply.is_empty() { text.clone() } else { format!("{text} -> {reply}") });
            match body {
                Value::Null => {}
                Value::String(text) => row("", text),
                json => row("", &json.to_string()),
            }
            if first_guess == Some(index) {
                row("--", "From here on it is a guess: that reply was made up, and later reads do not see the write.");
            }
        }
        let delay = self.delay_ms.map(|millis| format!(" {}s", millis as f64 / 1000.0)).unwrap_or_default();
        let guess = if self.guess { " (a guess)" } else { "" };
        let separator = if self.reason.is_empty() { "" } else { ": " };
        row("outcome", &format!("{}{delay}{guess}{separator}{}", self.outcome, self.reason));
        printed
    }
}

impl Line {
    fn of(call: &Call, is_dry_run: bool, scrubber: &Scrubber) -> Self {
        let what = match (call.was_refused(), call.is_read(), is_dry_run) {
            (true, ..) => "refused",
            (_, true, _) => "read",
            (.., true) => "withheld",
            _ => "sent",
        };
        let reply = match call {
            Call::Http(call) => call.reply.as_ref().map(|response| response.status.to_string()),
            Call::Kubernetes(call) => call.reply.as_ref().map(|json| match call.verb {
                "list" => format!("{} found", json["items"].as_array().map_or(0, Vec::len)),
                _ => "ok".to_owned(),
            }),
            Call::Sql(call) => call.reply.as_ref().map(|reply| match reply["error"]["message"].as_str() {
                Some(message) => scrubber.text(message),
                None => text::count(reply["count"].as_u64().unwrap_or_default() as usize, "row"),
            }),
            Call::Tcp(call) => call.reply.as_ref().map(|bytes| match call.verb {
                "receive" => text::count(bytes.len(), "byte"),
                _ => "ok".to_owned(),
            }),
        };
        let reply = reply.unwrap_or_else(|error| scrubber.text(&error.message));
        let is_secret = matches!(call, Call::Kubernetes(call) if call.collection.kind == "Secret");
        let mut body = scrubber.value(call.body());
        if is_dry_run && is_secret {
            mask_secret_data(&mut body);
        }
        let reply = if what == "withheld" { format!("taken as {reply}") } else { reply };
        Self { what, text: scrubber.text(call.line()), body, reply }
    }
}

/// In an object, a merge patch or a JSON patch.
fn mask_secret_data(body: &mut Value) {
    body.as_array_mut().into_iter().flatten().for_each(mask_secret_data);
    let is_metadata = body["path"].as_str().is_some_and(|path| path.starts_with("/metadata/"));
    for (key, field) in body.as_object_mut().into_iter().flatten() {
        if ["data", "stringData"].contains(&key.as_str()) || (key == "value" && !is_metadata) {
            *field = MASK.into();
        }
    }
}
