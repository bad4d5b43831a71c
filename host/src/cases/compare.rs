//! What an attempt did, against what its case expects.

use std::collections::BTreeMap;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::format::{Ending, ExpectedCall, Step, fits};
use super::observed::Observed;
use crate::capability::{Call, Entry};
use crate::sandbox::ErrorKind;
use crate::text;

/// A diff, or `None` if the attempt went as expected.
pub fn attempt(step: &Step, observed: &Observed) -> Option<String> {
    let calls: Vec<_> = observed.entries.iter().filter_map(Entry::call).collect();
    let (mut expected, mut actual) = (String::new(), String::new());
    let mut agree = true;
    if let Some(wanted) = &step.calls {
        agree = wanted.len() == calls.len() && wanted.iter().zip(&calls).all(|(wanted, call)| wanted.is_met_by(call));
        expected.extend(wanted.iter().map(ExpectedCall::text));
        actual.extend(calls.iter().enumerate().map(|(index, call)| {
            // In the case's own words where they fit, so that only what differs shows.
            let near = || wanted.get(index).into_iter().chain(wanted);
            near().find(|wanted| wanted.is_met_by(call)).map(ExpectedCall::text).unwrap_or_else(|| {
                near()
                    .find(|wanted| fits(wanted.line(), &line(call)))
                    .map_or_else(|| format!("{}\n", line(call)), |wanted| wanted.contrast(call))
            })
        }));
    }
    let (ending, reason) = observed.ending();
    let outcome = |ending: Ending, reason: &str| {
        format!("outcome: {}{}{reason}\n", ending.name(), if reason.is_empty() { "" } else { ": " })
    };
    let wanted_reason = step.reason.as_deref().unwrap_or_default().trim();
    let ends_well = ending == step.outcome && reason.contains(wanted_reason);
    expected += &outcome(step.outcome, wanted_reason);
    actual += &outcome(ending, if ends_well { wanted_reason } else { reason });
    (!(agree && ends_well)).then(|| diff(&expected, &actual, usize::MAX / 4))
}

/// A diff of two states of the cluster, or `None` if they are the same.
pub fn contents(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> Option<String> {
    let names: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
    let show = |object: Option<&Value>| object.map(|object| format!("{object:#}\n")).unwrap_or_default();
    let diffs = changed
        .map(|name| format!("{}\n{}", text::line(name), diff(&show(before.get(name)), &show(after.get(name)), 2)));
    Some(diffs.collect::<String>()).filter(|text| !text.is_empty())
}

/// A call as a case writes it.
pub fn line(call: &Call) -> String {
    match call.error().map(|error| error.kind) {
        Some(ErrorKind::Denied) => format!("{} (denied)", call.line()),
        Some(ErrorKind::Invalid) => format!("{} (invalid)", call.line()),
        _ => call.line().to_owned(),
    }
}

fn diff(expected: &str, actual: &str, context: usize) -> String {
    let diff = TextDiff::from_lines(expected, actual);
    let operations: Vec<_> = diff.grouped_ops(context).into_iter().flatten().collect();
    let line = |change: similar::Change<&str>| {
        let sign = match change.tag() {
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
            ChangeTag::Equal => ' ',
        };
        let indent = change.value().len() - change.value().trim_start_matches(' ').len();
        format!("{sign} {:indent$}{}\n", "", text::line(change.value()))
    };
    operations.iter().flat_map(|operation| diff.iter_changes(operation)).map(line).collect()
}

impl ExpectedCall {
    fn line(&self) -> &str {
        match self {
            Self::Line(line) => line,
            Self::Detailed(detailed) => &detailed.call,
        }
    }

    fn is_met_by(&self, call: &Call) -> bool {
        // A `*` must not cover for a refusal that the case does not expect.
        let actual = line(call);
        fits(self.line(), &actual)
            && self.line().trim_end().ends_with(&actual[call.line().len()..])
            && self.contrast(call) == self.text()
    }

    fn text(&self) -> String {
        match self {
            Self::Line(line) => format!("{line}\n"),
            Self::Detailed(wanted) => {
                let headers = wanted.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                spell(&wanted.call, headers, wanted.body.as_ref())
            }
        }
    }

    /// Those parts of the call that this expectation speaks of.
    fn contrast(&self, call: &Call) -> String {
        let Self::Detailed(wanted) = self else { return self.text() };
        let headers = wanted.headers.iter().filter_map(|(name, pattern)| {
            let Call::Http(call) = call else { return None };
            let value = call.headers.get(&name.to_ascii_lowercase())?;
            Some((name.as_str(), if fits(pattern, value) { pattern } else { value }.as_str()))
        });
        spell(&wanted.call, headers, wanted.body.as_ref().map(|shape| project(call.body(), shape)).as_ref())
    }
}

fn spell<'a>(line: &str, headers: impl Iterator<Item = (&'a str, &'a str)>, body: Option<&Value>) -> String {
    let body = body.map(|body| format!("body: {body:#}")).unwrap_or_default();
    let details = headers.map(|(name, value)| format!("{name}: {value}")).chain(body.lines().map(str::to_owned));
    details.fold(format!("{line}\n"), |text, detail| format!("{text}  {detail}\n"))
}

/// The value with only the keys that `shape` has.
fn project(value: &Value, shape: &Value) -> Value {
    match (value, shape) {
        (Value::Object(fields), Value::Object(wanted)) => {
            wanted.iter().filter_map(|(key, shape)| Some((key.clone(), project(fields.get(key)?, shape)))).collect()
        }
        (Value::Array(items), Value::Array(wanted)) => {
            items.iter().enumerate().map(|(index, item)| project(item, wanted.get(index).unwrap_or(item))).collect()
        }
        (Value::String(text), Value::String(pattern)) if fits(pattern, text) => shape.clone(),
        _ => value.clone(),
    }
}
