//! `epilogue try`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::attempt::Attempt;
use crate::capability::{Backends, DryRun};
use crate::cases::{self, Observed, Recording, Scrubber, Transcript};
use crate::catalog::{Catalog, LoadedRule};
use crate::cli::bundled::Bundled;
use crate::cli::connection::{self, Connection, named_object};
use crate::cli::operating::installation::connect_beside_the_host;
use crate::cli::output::{Output, exit_code};
use crate::cluster::{Cluster, Kind, KindName};
use crate::lifecycle::Forecast;
use crate::object::Object;
use crate::outcome::{Cause, Saved};
use crate::rule::{Fit, Mode, Site};
use crate::{resources, text};

const RECORD_HEADING: &str = "# Recorded by `epilogue try`. Replies to requests that were withheld are made up: correct them.\n\
                              # Secret data and credentials are masked, but read it through before you share it.\n";

#[derive(Args)]
pub struct Options {
    /// The rules and plugins
    dir: PathBuf,

    /// A live object, which is not changed
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// The object's namespace [default: the context's]
    #[arg(short, long, value_parser = connection::namespace)]
    namespace: Option<String>,

    /// The rule to try [default: each that matches the object]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,

    /// Why the cleanup runs: the object is deleted, or its rule is in mode Retire
    #[arg(long, value_enum, default_value_t = Why::Deleted)]
    cause: Why,

    /// Save the run in a new file, as a case for `epilogue test`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    bundled: Bundled,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Why {
    Deleted,
    Retired,
}

#[derive(Serialize)]
struct Trials {
    object: String,
    cause: Why,
    rules: Vec<Trial>,
}

#[derive(Serialize)]
struct Trial {
    rule: String,
    mode: Mode,
    #[serde(flatten)]
    forecast: Forecast,
    #[serde(flatten)]
    transcript: Transcript,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    if let Some(file) = &options.record {
        ensure!(!file.exists(), "{} exists; give --record the name of a new file", file.display());
    }
    // A NamespaceRule that names no namespace is tried where the object is.
    let namespace = match &options.namespace {
        None => options.connection.connect().await.ok().map(|cluster| cluster.context_namespace().to_owned()),
        given => given.clone(),
    };
    let site = Site { instance: options.connection.instance.clone(), ..Site::default() };
    let (catalog, faults) = super::load(&options.dir, &options.bundled, site, namespace.as_deref()).await?;
    if !faults.is_empty() {
        faults.iter().for_each(|fault| eprintln!("error: {fault}"));
        return Ok(ExitCode::FAILURE);
    }
    let cluster = connect_beside_the_host(&options.connection).await?;
    let (kind, object) = named_object(&cluster, &options.object, options.namespace.as_deref()).await?;
    let live = Arc::new(Backends::new(cluster.clone(), options.dir.clone()));
    let cause = match options.cause {
        Why::Deleted => Cause::Deleted,
        Why::Retired => Cause::Retired,
    };

    let (mut trials, mut documents, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for (loaded, kind, object) in views(&cluster, &catalog, kind, &object, options.rule.as_deref()).await? {
        let rule = &loaded.rule;
        let target = Arc::new(cases::as_target(&object, rule, cause));
        let effects = Arc::new(DryRun::new(live.clone()));
        let attempt = Attempt {
            live_read: None,
            rule: loaded,
            object: target.clone(),
            cause,
            number: 1,
            retry_requested: false,
            saved: Saved::default(),
        };
        let forecast =
            resources::forecast(&cluster, &cases::rule_for(rule, cause), &target).await.map_err(|why| anyhow!(why))?;
        let observed = match Observed::diverted(&forecast, rule) {
            Some(diverted) => diverted,
            None => {
                let (outcome, _) = attempt.run(effects.clone(), catalog.reserved.clone()).await;
                Observed { entries: effects.journal.take(), outcome, let_go: None }
            }
        };
        ensure!(
            options.record.is_none() || forecast.diversion().is_none(),
            "rule {} would not run its plugin, so there is nothing to record; run this without --record to see why",
            rule.name
        );
        let scrubber = Scrubber::new(&target, &rule.config, &observed, &effects.spared.lock());
        trials.push(Trial {
            rule: rule.name.clone(),
            mode: rule.mode,
            forecast,
            transcript: Transcript::new(&observed, true, &scrubber),
        });
        if options.record.is_some() {
            let recording = Recording {
                rule: &rule.name,
                kind: &kind,
                target: &target,
                cause,
                effects: &effects,
                observed: &observed,
                scrubber: &scrubber,
            };
            let (document, said) = cases::record(recording, &catalog).await?;
            documents.push(document);
            notes.extend(said);
        }
    }

    live.settle().await;

    let trials =
        Trials { object: format!("{} {}", object.kind(), object.identity()), cause: options.cause, rules: trials };
    options.output.print(&trials, trials_text)?;
    if let Some(file) = &options.record {
        save(file, &documents).with_context(|| format!("cannot write {}", file.display()))?;
        eprintln!("Recorded in {}.", text::line(file.to_string_lossy()));
        notes.iter().for_each(|note| eprintln!("note: {}", text::line(note)));
    }
    let went_well =
        trials.rules.iter().all(|trial| ["done", "wait", "shared", "skipped"].contains(&trial.transcript.outcome));
    Ok(exit_code(went_well))
}

/// The rules that would clean up after the object, each with the object in the API version that it names.
async fn views<'a>(
    cluster: &Cluster,
    catalog: &'a Catalog,
    kind: Arc<Kind>,
    object: &Object,
    only: Option<&str>,
) -> Result<Vec<(&'a LoadedRule, Arc<Kind>, Object)>> {
    if let Some(name) = only.filter(|name| !catalog.rules.contains_key(*name)) {
        bail!("there is no rule {name:?}; `epilogue check` lists them");
    }
    let (mut views, mut reasons) = (Vec::new(), Vec::new());
    for loaded in catalog.rules.values().filter(|loaded| only.is_none_or(|name| name == loaded.rule.name)) {
        let rule = &loaded.rule;
        let mut entries = rule.matches.iter();
        let Some(entry) = entries.find(|entry| entry.is_for_kind(&kind.name.api_version, object.kind())) else {
            continue;
        };
        let (kind, object) = if entry.api_version == object.api_version() {
            (kind.clone(), object.clone())
        } else {
            let kind = cluster.kind(&KindName::matched_by(entry)).await?;
            let object = cluster.read(&kind, &object.identity()).await?.context("the object is gone")?;
            (kind, object)
        };
        match rule.fit(&object) {
            _ if cases::takes_on(rule, &object) => views.push((loaded.as_ref(), kind, object)),
            Fit::Outside => reasons.push(format!("{} is for other namespaces", rule.name)),
            Fit::Unknown(why) => reasons.push(format!("the `when` of {} failed: {why}", rule.name)),
            _ => reasons.push(format!("the labelSelector or `when` of {} says no", rule.name)),
        }
    }
    let why = if reasons.is_empty() { "none is for its kind".to_owned() } else { reasons.join("; ") };
    ensure!(!views.is_empty(), "no rule matches {} {}: {why}", object.kind(), object.identity());
    Ok(views)
}

fn trials_text(trials: &Trials) -> String {
    let supposing = match trials.cause {
        Why::Deleted => "as if it were deleted",
        Why::Retired => "as if the rule were retired",
    };
    let trial = |Trial { rule, mode, forecast, transcript }: &Trial| {
        let idle = match mode {
            Mode::Paused | Mode::Release => format!(" (in mode {mode:?} the host runs no cleanup)"),
            Mode::Active | Mode::Retire => String::new(),
        };
        let foreseen: String = forecast
            .lines()
            .iter()
            .map(|(label, text)| format!("  {label:10}{}\n", text::printable(text, 4096)))
            .collect();
        format!("Rule {rule} on {}, {supposing}{idle}\n{foreseen}{}\n", text::line(&trials.object), transcript.text())
    };
    trials.rules.iter().map(trial).collect::<String>() + "No write was sent.\n"
}

fn save(file: &Path, documents: &[String]) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    write!(std::fs::File::create_new(file)?, "{RECORD_HEADING}{}", documents.join("---\n"))
}
