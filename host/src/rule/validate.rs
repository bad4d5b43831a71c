//! From a well-formed document to a [`Rule`].

use std::time::Duration;

use serde_json::Value;

use super::grant::Grants;
use super::spec::{self, Mode, OnUnmatch, RuleDocument};
use super::units::{self, Size};
use super::{
    Brake, ConfigTemplate, Controls, Deadline, Expression, Limits, Match, Predecessor, Resource, Retry, Rule, Site,
    Standing, address, names,
};
use crate::document::{Origin, Problem};
use crate::object::Extent;

pub const API_VERSION: &str = "epilogue.dev/v1";

pub fn rule(document: RuleDocument, source: &Value, origin: &Origin, site: &Site) -> Result<Rule, Problem> {
    let RuleDocument { api_version, kind, metadata, spec } = document;
    check_api_version(&api_version)?;
    if kind != "Rule" {
        return Err(Problem::new("/kind", format!("must be Rule, RuleClass or NamespaceRule, not {kind:?}")));
    }
    names::check_rule(&metadata.name).map_err(Problem::at("/metadata/name"))?;
    check_confirmation(&metadata.name, spec.mode, spec.retire.confirm.as_deref())?;
    match spec.plugin.contains("://") {
        true => address::parse(&spec.plugin).map(drop),
        false => names::check_plugin(&spec.plugin),
    }
    .map_err(Problem::at("/spec/plugin"))?;

    let adds_finalizer = spec.finalizer.add.unwrap_or(true);
    let finalizer = spec.finalizer.name.unwrap_or_else(|| site.instance.default_finalizer(&metadata.name));
    names::check_finalizer(&finalizer, adds_finalizer).map_err(Problem::at("/spec/finalizer/name"))?;
    if !adds_finalizer && spec.on_unmatch == OnUnmatch::Release {
        return Err(Problem::new(
            "/spec/onUnmatch",
            "Release contradicts `add: false`, under which an object that does not match is never touched",
        ));
    }
    let config = spec.config.unwrap_or_else(|| Value::Object(serde_json::Map::new()));
    ConfigTemplate::parse(&config).map_err(|problem| problem.under("/spec/config"))?;

    let mut rule = Rule {
        name: metadata.name,
        matches: matches(spec.matches, site)?,
        plugin: spec.plugin,
        config,
        grants: Grants::build(spec.allow).map_err(|problem| problem.under("/spec/allow"))?,
        on_unmatch: spec.on_unmatch,
        mode: spec.mode,
        former_finalizers: former_finalizers(spec.finalizer.former_names, &finalizer)?,
        former_names: Vec::new(),
        finalizer,
        adds_finalizer,
        after: spec.after.into_iter().enumerate().map(predecessor).collect::<Result<_, _>>()?,
        retire_after: spec.retire.after,
        deadline: spec.deadline.map(deadline).transpose()?,
        brake: spec.brake.map(brake).transpose()?,
        resource: spec.resource.map(Resource::build).transpose().map_err(|problem| problem.under("/spec/resource"))?,
        skip_when: spec.skip_when.as_deref().map(skip_when).transpose().map_err(Problem::at("/spec/skipWhen"))?,
        allows_skip: spec.allow_skip.unwrap_or(true),
        freshness: spec.freshness,
        extent_of_grants: Extent::Whole,
        instance: site.instance.clone(),
        controls: Controls::default(),
        limits: limits(spec.limits)?,
        retry: retry(spec.retry)?,
        team: None,
        pace: Default::default(),
        standing: Standing::Working,
        origin: origin.clone(),
        source: source.clone(),
    };
    check_target_secrets(&rule)?;
    // A credential's text need not parse as a template. The grants have checked those that are.
    if let Ok(templates) = ConfigTemplate::parse(&source["allow"]) {
        rule.check_names_no_resource(&templates).map_err(|problem| problem.under("/spec/allow"))?;
        rule.extent_of_grants = templates.extent();
    }
    Ok(rule)
}

/// Not part of [`rule`], because a ledger may hold a rule that has one.
pub fn without_mistakes(rule: Rule) -> Result<Rule, Problem> {
    match rule.matches.iter().enumerate().find_map(|(index, entry)| Some((index, entry.mistake()?))) {
        Some((index, mistake)) => Err(Problem::new(format!("/spec/match/{index}/when"), mistake)),
        None => Ok(rule),
    }
}

pub fn check_api_version(written: &str) -> Result<(), Problem> {
    if written != API_VERSION {
        return Err(Problem::new("/apiVersion", format!("must be {API_VERSION}, not {written:?}")));
    }
    Ok(())
}

fn check_target_secrets(rule: &Rule) -> Result<(), Problem> {
    let Some(index) = rule.matches.iter().position(Match::is_known_to_be_cluster_scoped) else { return Ok(()) };
    rule.check_without_namespace().map_err(|problem| problem.under(&format!("/spec/match/{index}")))
}

fn skip_when(text: &str) -> Result<Expression, String> {
    let condition = Expression::parse_condition(text)?;
    // One that is never true would destroy what was meant to stay.
    condition.mistake_in_a_condition().map(str::to_owned).map_or(Ok(condition), Err)
}

fn former_finalizers(former: Vec<String>, current: &str) -> Result<Vec<String>, Problem> {
    for (index, name) in former.iter().enumerate() {
        let at = format!("/spec/finalizer/formerNames/{index}");
        names::check_finalizer(name, false).map_err(Problem::at(&at))?;
        if name == current || former[..index].contains(name) {
            return Err(Problem::new(at, format!("{name} is already a name of this rule's finalizer")));
        }
    }
    Ok(former)
}

fn predecessor((index, after): (usize, spec::After)) -> Result<Predecessor, Problem> {
    let at = format!("/spec/after/{index}");
    match (after.rule, after.finalizer) {
        (Some(rule), None) => Ok(Predecessor { rule: Some(rule), finalizers: Vec::new(), is_retiring: false }),
        (None, Some(name)) if names::is_qualified_name(&name) => {
            Ok(Predecessor { rule: None, finalizers: vec![name], is_retiring: false })
        }
        (None, Some(name)) => Err(Problem::new(at + "/finalizer", format!("{name:?} is not a legal finalizer"))),
        _ => Err(Problem::new(at, "needs exactly one of rule and finalizer")),
    }
}

fn check_confirmation(name: &str, mode: Mode, confirm: Option<&str>) -> Result<(), Problem> {
    match confirm {
        Some(other) if other != name => {
            Err(Problem::new("/spec/retire/confirm", format!("must be this rule's name, {name}, not {other:?}")))
        }
        None if mode == Mode::Retire => Err(Problem::new(
            "/spec/mode",
            format!("Retire runs the cleanup for live objects; if you mean that, add `retire: {{confirm: {name}}}`"),
        )),
        _ => Ok(()),
    }
}

fn deadline(deadline: spec::Deadline) -> Result<Deadline, Problem> {
    let after = units::long_duration(&deadline.after).map_err(Problem::at("/spec/deadline/after"))?;
    Ok(Deadline { after, then: deadline.then })
}

fn brake(brake: spec::Brake) -> Result<Brake, Problem> {
    let max = usize::try_from(brake.max).ok().filter(|max| (1..=5000).contains(max));
    Ok(Brake {
        max: max.ok_or_else(|| Problem::new("/spec/brake/max", "must be from 1 to 5000"))?,
        per: units::long_duration(&brake.per).map_err(Problem::at("/spec/brake/per"))?,
    })
}

fn matches(entries: Vec<spec::Match>, site: &Site) -> Result<Vec<Match>, Problem> {
    let mut matches: Vec<Match> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let at = format!("/spec/match/{index}");
        let entry = Match::build(entry, &site.namespaces).map_err(|problem| problem.under(&at))?;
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
