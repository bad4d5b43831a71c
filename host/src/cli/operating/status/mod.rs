//! `epilogue status`

mod problems;
mod teams;
mod unprotected;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::entry::{Held, Reference, age};
use super::installation::Installation;
use super::{listing, strays};
use crate::cli::connection::{Connection, namespace};
use crate::cli::output::{Output, exit_code, sections, table};
use crate::ledger::{Failure, Scan};
use crate::lifecycle::{Hold, Notice, Step};
use crate::rule::{Mode, Rule, Standing, names};
use crate::text;
use unprotected::Unprotected;

#[derive(Args)]
pub struct Options {
    /// Show only this namespace's objects [default: all]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,

    /// As in kubectl; it is the default here
    #[arg(short = 'A', long = "all-namespaces", conflicts_with = "namespace")]
    _all_namespaces: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusReport {
    ledger: String,
    host: Host,
    rules: Vec<RuleHealth>,
    #[serde(flatten)]
    teams: teams::Report,
    problems: Vec<String>,
    /// Those of the problems that are about objects, with their counts and examples.
    failures: Vec<Failure>,
    /// By rule, the last scan for leaks.
    scans: BTreeMap<String, Scan>,
    notes: Vec<String>,
    held: Vec<Held>,
    orphans: Vec<Orphan>,
    needs_a_person: bool,
    next: Option<String>,
}

#[derive(Serialize)]
struct Host {
    /// `running`, `stopped` or `silent`.
    state: &'static str,
    name: Option<String>,
    version: Option<String>,
    heartbeat: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleHealth {
    name: String,
    mode: Mode,
    plugin: String,
    plugin_digest: Option<String>,
    finalizer: String,
    /// `ok`, `paused`, `braked`, `broken`, `loading`, `troubled` or `halted`.
    health: &'static str,
    /// Objects that have its finalizer.
    objects: usize,
    held: usize,
}

#[derive(Serialize)]
struct Orphan {
    #[serde(flatten)]
    object: Reference,
    rule: String,
    finalizer: String,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let installation = Installation::find(&options.connection.connect().await?, &options.connection).await?;
    let installation = installation.with_teams(options.namespace.as_deref()).await;
    let Installation { ledger, store, .. } = &installation;
    let rules: Vec<_> = installation.rules.iter().collect();
    let (mut held, mut orphans, mut holders) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut unprotected = Unprotected::default();
    let gaps = strays::visit(&installation, &rules, options.namespace.as_deref(), |kind, object, rules| {
        for (rule, step) in listing::steps(object, rules) {
            held.extend(Held::of(object, rule, &step, ledger));
            if matches!(step, Step::Report(Notice::Orphaned) | Step::Hold(Hold::Orphaned)) {
                orphans.push(Orphan {
                    object: Reference::to(object),
                    rule: rule.name.clone(),
                    finalizer: rule.finalizer.clone(),
                });
            } else if rule.standing != Standing::Orphaned && rule.holds(object) {
                *holders.entry(rule.name.clone()).or_default() += 1;
            } else if step == Step::Protect {
                unprotected.note(rule, kind, object);
            }
        }
    })
    .await;
    Held::sort(&mut held);
    orphans.sort_by_key(|orphan| names::of_team(&orphan.rule).is_some());
    let team_problems = teams::problems(&installation);
    let is_explained = |rule: &str| {
        !installation.has_live_host() || team_problems.contains_key(rule) || problems::is_troubled(rule, ledger)
    };
    let unprotected = unprotected.confirm(&installation.cluster, is_explained).await;

    let health = |rule: &Rule| RuleHealth {
        name: rule.name.clone(),
        mode: rule.mode,
        plugin: rule.plugin.clone(),
        plugin_digest: installation.plugin_digest(rule).map(str::to_owned),
        finalizer: rule.finalizer.clone(),
        health: problems::health_of(
            rule,
            ledger,
            unprotected.contains_key(&rule.name) || team_problems.contains_key(&rule.name),
        ),
        objects: holders.get(&rule.name).copied().unwrap_or_default(),
        held: held.iter().filter(|held| held.rule == rule.name).count(),
    };
    // A team's broken rule is the team's to mend. For the whole cluster it is only counted.
    let is_shown = |rule: &Rule| options.namespace.is_some() || !rule.is_of_a_team();
    let own_problems =
        team_problems.iter().filter(|_| options.namespace.is_some()).map(|(rule, why)| format!("rule {rule}: {why}"));
    let own_problems = own_problems.chain(teams::unread(&installation).await).collect();
    let (mut lacking, mut of_teams): (Vec<_>, Vec<_>) =
        unprotected.iter().partition(|(rule, _)| options.namespace.is_some() || names::of_team(rule).is_none());
    of_teams.truncate(teams::MOST_ROWS_OF_A_TEAM);
    lacking.extend(of_teams);
    let lacking = lacking.into_iter().map(|(_, problem)| problem.clone()).collect();
    let problems = [problems::all(&installation).await, lacking, own_problems, gaps.unlisted].concat();
    let needs_a_person = !problems.is_empty() || !orphans.is_empty() || held.iter().any(|held| held.needs_a_person);
    let braked = ledger.brakes.iter().find(|(_, brake)| brake.tripped.is_some());
    let worst = held.iter().find(|held| held.needs_a_person).or(held.first());
    let paused = ledger.pauses.all.map(|_| "--all").or(ledger.pauses.rules.keys().next().map(String::as_str));
    let next = (paused
        .or(braked.map(|(rule, _)| rule.as_str()))
        .map(|rule| format!("resume {} --dry-run", text::shell_word(rule))))
    // A rule that only fails to load leaves orphans too, and releasing those would be a loss.
    .or_else(|| ledger.host.as_ref().filter(|host| !host.faults.is_empty()).map(|_| "plan DIR".to_owned()))
    .or_else(|| orphans.first().map(|orphan| format!("release --rule {} --orphans", orphan.rule)))
    .or_else(|| worst.map(|held| format!("explain {}", held.object.arguments())));
    let report = StatusReport {
        ledger: store.place(),
        host: host(&installation),
        rules: installation.loaded_rules().filter(|rule| is_shown(rule)).map(health).collect(),
        teams: teams::Report::new(
            &installation,
            &team_problems,
            &holders,
            &held,
            orphans.iter().map(|orphan| &*orphan.rule),
        ),
        next: next.map(|next| options.connection.epilogue(&next)),
        problems,
        failures: ledger.host.iter().flat_map(|host| host.failures.clone()).collect(),
        scans: ledger.host.iter().flat_map(|host| host.scans.clone()).collect(),
        notes: problems::notes(&installation),
        held,
        orphans,
        needs_a_person,
    };
    options.output.print(&report, |report| as_text(report, options.namespace.is_none()))?;
    Ok(exit_code(!needs_a_person))
}

fn host(installation: &Installation) -> Host {
    let record = installation.ledger.host.as_ref();
    Host {
        state: match record {
            _ if installation.has_live_host() => "running",
            Some(record) if record.stopped => "stopped",
            _ => "silent",
        },
        name: record.map(|record| record.name.clone()),
        version: record.map(|record| record.version.clone()),
        heartbeat: record.map(|record| record.heartbeat),
    }
}

fn as_text(report: &StatusReport, is_for_all: bool) -> String {
    let Host { state, name, version, heartbeat } = &report.host;
    let heard = (name.as_ref().zip(version.as_ref()).zip(*heartbeat))
        .map(|((name, version), time)| format!("({name}, version {version}, last heard {} ago)", age(time)));
    let head = format!(
        "Host:    {}\nLedger:  {}\n",
        text::line(format!("{state} {}", heard.unwrap_or_default())),
        report.ledger
    );
    let rule_row = |rule: &RuleHealth| {
        [
            rule.name.clone(),
            format!("{:?}", rule.mode),
            text::printable(&rule.plugin, 60),
            rule.health.to_owned(),
            rule.objects.to_string(),
            rule.held.to_string(),
        ]
    };
    let mut by_finalizer: BTreeMap<_, [usize; 2]> = BTreeMap::new();
    for orphan in &report.orphans {
        by_finalizer.entry((&orphan.rule, &orphan.finalizer)).or_default()
            [usize::from(orphan.object.deleted_at.is_some())] += 1;
    }
    let (held, more_held) = teams::abridge(report.held.iter().cloned(), |held| &held.rule, is_for_all);
    let (by_finalizer, more_orphans) = teams::abridge(by_finalizer, |((rule, _), _)| rule, is_for_all);
    let orphan_rows = (by_finalizer.into_iter()).map(|((rule, finalizer), [live, deleting])| {
        [rule.clone(), finalizer.clone(), live.to_string(), deleting.to_string()]
    });
    sections([
        ("", head),
        ("", table(["RULE", "MODE", "PLUGIN", "HEALTH", "OBJECTS", "HELD"], report.rules.iter().map(rule_row))),
        ("", report.teams.class_table()),
        ("Teams that need attention:", if is_for_all { report.teams.team_table() } else { String::new() }),
        ("Problems:", report.problems.iter().map(|problem| format!("- {}\n", text::line(problem))).collect()),
        ("Held, oldest first:", Held::table(&held) + &more_held),
        ("", if report.held.is_empty() { "Nothing is held.\n".to_owned() } else { String::new() }),
        ("Orphaned finalizers:", table(["RULE", "FINALIZER", "LIVE", "DELETING"], orphan_rows) + &more_orphans),
        ("", report.notes.iter().map(|note| format!("Note: {}\n", text::line(note))).collect()),
        ("", report.next.iter().map(|next| format!("Next: {next}\n")).collect()),
    ])
}
