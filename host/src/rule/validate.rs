//! From a well-formed document to a [`Rule`].

use std::time::Duration;

use serde_json::Value;

use super::grant::Grants;
use super::problem::{Origin, Problem};
use super::spec::{self, Mode, OnUnmatch, RuleDocument};
use super::units::{self, Size};
use super::{ConfigTemplate, Limits, Match, Retry, Rule, Standing, names};

const API_VERSION: &str = "epilogue.dev/v1";

pub fn rule(document: RuleDocument, source: &Value, origin: &Origin) -> Result<Rule, Problem> {
    let RuleDocument { api_version, kind, metadata, spec } = document;
    if api_version != API_VERSION {
        return Err(Problem::new("/apiVersion", format!("must be {API_VERSION}, not {api_version:?}")));
    }
    if kind != "Rule" {
        return Err(Problem::new("/kind", format!("must be Rule, not {kind:?}")));
    }
    names::check_rule(&metadata.name).map_err(Problem::at("/metadata/name"))?;
    refuse_unbuilt(&spec)?;
    names::check_plugin(&spec.plugin).map_err(Problem::at("/spec/plugin"))?;

    let adds_finalizer = spec.finalizer.add.unwrap_or(true);
    let finalizer = spec.finalizer.name.unwrap_or_else(|| names::default_finalizer(&metadata.name));
    names::check_finalizer(&finalizer, adds_finalizer).map_err(Problem::at("/spec/finalizer/name"))?;
    if !adds_finalizer && spec.on_unmatch == OnUnmatch::Release {
        return Err(Problem::new(
            "/spec/onUnmatch",
            "Release contradicts `add: false`, under which an object that does not match is never touched",
        ));
    }
    let config = spec.config.unwrap_or_else(|| Value::Object(serde_json::Map::new()));
    ConfigTemplate::parse(&config).map_err(|problem| problem.under("/spec/config"))?;

    Ok(Rule {
        name: metadata.name,
        matches: matches(spec.matches)?,
        plugin: spec.plugin,
        config,
        grants: Grants::build(spec.allow).map_err(|problem| problem.under("/spec/allow"))?,
        on_unmatch: spec.on_unmatch,
        finalizer,
        adds_finalizer,
        limits: limits(spec.limits)?,
        retry: retry(spec.retry)?,
        standing: Standing::Working,
        origin: origin.clone(),
        source: source.clone(),
    })
}

/// These belong to the format, and ignoring one would run a cleanup that its author meant to hold back.
fn refuse_unbuilt(spec: &spec::Spec) -> Result<(), Problem> {
    let read_only = spec.allow.http.iter().position(|grant| grant.read_only);
    let unbuilt = [
        (spec.mode != Mode::Active, "/spec/mode".to_owned(), "a mode other than Active"),
        (!spec.after.is_empty(), "/spec/after".to_owned(), "ordering"),
        (spec.retire.is_some(), "/spec/retire".to_owned(), "retiring"),
        (spec.deadline.is_some(), "/spec/deadline".to_owned(), "a deadline"),
        (spec.brake.is_some(), "/spec/brake".to_owned(), "a brake"),
        (!spec.finalizer.former_names.is_empty(), "/spec/finalizer/formerNames".to_owned(), "renaming a finalizer"),
        (spec.plugin.starts_with("oci://"), "/spec/plugin".to_owned(), "pulling from a registry"),
        (read_only.is_some(), format!("/spec/allow/http/{}/readOnly", read_only.unwrap_or_default()), "a dry run"),
    ];
    match unbuilt.into_iter().find(|(used, ..)| *used) {
        Some((_, pointer, what)) => {
            Err(Problem::new(pointer, format!("{what} is not supported by this version of Epilogue")))
        }
        None => Ok(()),
    }
}

fn matches(entries: Vec<spec::Match>) -> Result<Vec<Match>, Problem> {
    let mut matches: Vec<Match> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let at = format!("/spec/match/{index}");
        let entry = Match::build(entry).map_err(|problem| problem.under(&at))?;
        if let Some(other) =
            matches.iter().find(|other| other.same_kind(&entry) && other.api_version != entry.api_version)
        {
            let message = format!(
                "{} is already matched as {}, and both versions show the same objects; use one",
                entry.kind, other.api_version
            );
            return Err(Problem::new(format!("{at}/apiVersion"), message));
        }
        matches.push(entry);
    }
    if matches.is_empty() {
        return Err(Problem::new("/spec/match", "needs at least one entry"));
    }
    Ok(matches)
}

fn limits(limits: spec::Limits) -> Result<Limits, Problem> {
    let concurrency = limits.concurrency.unwrap_or(32);
    if !(1..=1024).contains(&concurrency) {
        return Err(Problem::new("/spec/limits/concurrency", "must be from 1 to 1024"));
    }
    let memory = Size::parse(limits.memory.as_deref().unwrap_or("64Mi"), Size::mebibytes(1)..=Size::mebibytes(4096));
    Ok(Limits {
        timeout: units::duration(limits.timeout.as_deref().unwrap_or("30s"))
            .map_err(Problem::at("/spec/limits/timeout"))?,
        memory: memory.map_err(Problem::at("/spec/limits/memory"))?,
        concurrency: concurrency as usize,
    })
}

fn retry(retry: spec::Retry) -> Result<Retry, Problem> {
    let read = |text: Option<String>, pointer| {
        text.map(|text| units::duration(&text)).transpose().map_err(Problem::at(pointer))
    };
    let (min, max) = (read(retry.min, "/spec/retry/min")?, read(retry.max, "/spec/retry/max")?);
    // A default gives way to the bound that was written.
    let min = min.unwrap_or(Duration::from_secs(1).min(max.unwrap_or(Duration::MAX)));
    let max = max.unwrap_or(Duration::from_secs(300).max(min));
    if min > max {
        return Err(Problem::new("/spec/retry/min", "is longer than retry.max"));
    }
    Ok(Retry { min, max })
}
