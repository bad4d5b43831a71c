//! `epilogue explain`

mod advice;
mod finalizer;

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use futures::future::OptionFuture;
use serde::Serialize;

use super::entry::{Reference, age};
use super::foreign::Blocker;
use super::installation::{Installation, NotInstalled};
use super::{listing, strays};
use crate::cli::connection::{Connection, named_object, namespace};
use crate::cli::output::{Output, sections, table};
use crate::ledger::Failure;
use crate::lifecycle::{Notice, Step};
use crate::object::Object;
use crate::rule::{Rule, Standing, names};
use crate::text;
use finalizer::{Finalizer, credential, in_use, ours, someone_elses};

const MOST_BLOCKERS_SHOWN: usize = 30;

#[derive(Args)]
pub struct Options {
    /// The object, as kubectl names it
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// The object's namespace [default: the context's]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Explanation {
    object: Reference,
    finalizers: Vec<Finalizer>,
    notes: Vec<String>,
    advice: String,
    next: String,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let connection = &options.connection;
    let cluster = connection.connect().await?;
    let (_, object) = named_object(&cluster, &options.object, options.namespace.as_deref()).await?;
    let mut notes = Vec::new();
    // Someone who can see only their own namespace still gets what the object itself says.
    let installation = Installation::find(&cluster, connection).await.inspect_err(|error| {
        if !error.is::<NotInstalled>() || object.finalizers().any(names::is_ours) {
            notes.push(format!("Epilogue's rules are not known here: {error:#}"));
        }
    });
    let installation = OptionFuture::from(installation.ok().map(|found| found.with_teams_around(&object))).await;
    notes.extend(installation.iter().filter_map(|installation| installation.teams.clone()?.err()));
    let strays = match &installation {
        Some(installation) => {
            strays::rules_for(installation, &object).await.map_err(|why| notes.push(why)).unwrap_or_default()
        }
        None => Vec::new(),
    };
    let rules: Vec<_> = installation.iter().flat_map(|installation| &installation.rules).chain(&strays).collect();
    let steps = listing::steps(&object, &rules);

    let mut finalizers: Vec<Finalizer> = Vec::new();
    for name in object.finalizers().chain(object.spec_finalizers()) {
        let concerns = |(rule, step): &&(&Rule, Step)| {
            rule.finalizers().any(|known| known == name)
                && (*step != Step::Nothing || (rule.standing != Standing::Orphaned && rule.holds(&object)))
        };
        let finalizer = match steps.iter().find(concerns).zip(installation.as_ref()) {
            _ if finalizers.iter().any(|known| known.name == name) => continue,
            Some(((rule, step), installation)) => ours(name, &object, rule, step, installation).await,
            None if name == connection.instance.secret_finalizer() => {
                credential(name, &object, installation.as_ref()).await
            }
            None if name == connection.instance.rule_object_finalizer() => in_use(name, &object, installation.as_ref()),
            None => someone_elses(name, &object, &cluster).await,
        };
        finalizers.push(finalizer);
    }
    for (rule, step) in steps.iter().filter(|(rule, _)| rule.finalizers_on(&object).next().is_none()) {
        match step {
            Step::Protect => {
                notes.push(format!("rule {} matches, and has not added {} yet", rule.name, rule.finalizer))
            }
            Step::Report(Notice::Undecided(why)) => notes.push(format!("the `when` of rule {} {why}", rule.name)),
            _ => {}
        }
    }
    notes.extend(installation.iter().flat_map(|installation| host_failures(installation, &object, &steps)));
    notes.extend(namespace_conditions(&object));

    let reference = Reference::to(&object);
    let (advice, next) = advice::advise(&object, &reference, &finalizers, installation.as_ref(), connection);
    options.output.print(&Explanation { object: reference, finalizers, notes, advice, next }, as_text)?;
    Ok(ExitCode::SUCCESS)
}

/// What the host cannot do for this object. If it is not among the examples, what fails for others like it.
fn host_failures(installation: &Installation, object: &Object, steps: &[(&Rule, Step)]) -> Vec<String> {
    let Some(host) = &installation.ledger.host else { return Vec::new() };
    let note = |failure: &Failure| {
        if let Some(example) = failure.examples.iter().find(|example| example.uid == object.uid()) {
            return Some(format!("rule {}: it {}: {}", failure.rule, failure.effect(), example.error));
        }
        let has_work =
            |(rule, step): &(&Rule, Step)| rule.name == failure.rule && (step.is_owed() || *step == Step::Protect);
        (failure.count > failure.examples.len() && steps.iter().any(has_work)).then(|| failure.to_string())
    };
    host.failures.iter().filter_map(note).collect()
}

fn namespace_conditions(object: &Object) -> impl Iterator<Item = String> {
    let conditions = object.json()["status"]["conditions"].as_array().filter(|_| object.is_namespace());
    let failures = conditions.into_iter().flatten().filter(|condition| {
        condition["status"] == "True" && condition["type"].as_str().is_some_and(|name| name.ends_with("Failure"))
    });
    failures.filter_map(|condition| Some(format!("the namespace controller says: {}", condition["message"].as_str()?)))
}

fn as_text(Explanation { object, finalizers, notes, advice, next }: &Explanation) -> String {
    let place = object.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let state = object
        .deleted_at
        .map_or("is not being deleted".to_owned(), |time| format!("has been deleting for {}", age(time)));
    let bare = if finalizers.is_empty() { ", and has no finalizers" } else { "" };
    sections([
        ("", text::line(format!("{}{place} {state}{bare}.", object.kind_and_name())) + "\n"),
        ("", finalizers.iter().map(finalizer_text).collect::<Vec<_>>().join("\n")),
        ("", notes.iter().map(|note| format!("Note: {}\n", text::line(note))).collect()),
        ("", format!("{advice}\nNext: {next}\n")),
    ])
}

fn finalizer_text(Finalizer { name, rule, explanation, forecast, blockers, .. }: &Finalizer) -> String {
    let row = |Blocker { object, finalizers }: &Blocker| {
        [object.namespace_cell(), object.kind_and_name(), object.age_cell(), finalizers.join(",")]
    };
    let shown = table(
        ["NAMESPACE", "OBJECT", "DELETING", "FINALIZERS"],
        blockers.waits_for.iter().take(MOST_BLOCKERS_SHOWN).map(row),
    );
    let more = blockers.waits_for.len().checked_sub(MOST_BLOCKERS_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| format!("and {more} more, which -o json lists"));
    let foreseen: Vec<_> = forecast.lines().iter().map(|(label, text)| format!("{label}: {text}")).collect();
    let lines = [explanation.as_str()]
        .into_iter()
        .chain(foreseen.iter().map(String::as_str))
        .chain(shown.lines())
        .chain(more.as_deref())
        .chain(blockers.gaps.iter().map(String::as_str));
    let owner = rule.as_ref().map(|rule| format!(" (rule {rule})")).unwrap_or_default();
    format!(
        "{}\n{}",
        text::line(format!("{name}{owner}")),
        lines.map(|line| format!("  {}\n", text::printable(line, 2048))).collect::<String>()
    )
}
