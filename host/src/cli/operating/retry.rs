//! `epilogue retry`

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::entry::{Held, Reference};
use super::installation::Installation;
use super::listing;
use crate::cli::connection::{Connection, named_object, namespace};
use crate::cli::output::{Output, exit_code};
use crate::cluster::Cluster;
use crate::lifecycle::{State, Step};
use crate::object::Object;
use crate::rule::Standing;
use crate::text;

#[derive(Args)]
pub struct Options {
    /// The object, as kubectl names it
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required_unless_present = "rule")]
    object: Vec<String>,

    /// All of this rule's held objects; or, with an object, only this rule's cleanup
    #[arg(long, value_name = "RULE")]
    rule: Option<String>,

    /// The object's namespace [default: the context's]
    #[arg(short, long, value_parser = namespace, requires = "object")]
    namespace: Option<String>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, Serialize)]
struct Asked {
    object: Option<Reference>,
    rules: Vec<String>,
    /// Why a retry will not happen.
    warnings: Vec<String>,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let cluster = options.connection.connect().await?;
    let installation = Installation::find(&cluster, &options.connection).await;
    let is_dead = installation.as_ref().is_ok_and(|installation| !installation.has_live_host());
    let mut asked = match options.rule.as_deref().filter(|_| options.object.is_empty()) {
        Some(rule) => for_rule(&installation?.with_teams_of(rule).await, rule).await?,
        // Whoever may edit the object may retry it, with or without access to the ledger.
        None => for_object(&cluster, installation.ok(), &options).await?,
    };
    asked.warnings.extend(is_dead.then(|| "no host is running; one that starts tries every held object".to_owned()));
    options.output.print(&asked, |asked| {
        let what = asked.object.as_ref().map_or("its held objects".to_owned(), Reference::kind_and_name);
        let lines = asked.rules.iter().map(|rule| format!("Asked rule {rule} to try {what} now."));
        lines
            .chain(asked.warnings.iter().map(|warning| format!("warning: {warning}")))
            .map(|line| text::line(line) + "\n")
            .collect()
    })?;
    Ok(exit_code(!asked.rules.is_empty() && !is_dead))
}

async fn for_rule(installation: &Installation, name: &str) -> Result<Asked> {
    let rule = installation.rules_called(name)?.into_iter().find(|rule| rule.standing != Standing::Orphaned);
    let rule = rule.with_context(|| format!("rule {name} is gone; put it back, or release its objects"))?;
    installation.store.update(|ledger| ledger.nudge(name, Timestamp::now())).await?;
    let braked =
        rule.controls.braked.then(|| format!("its brake has tripped; `epilogue resume {name}` admits the backlog"));
    let paused = rule.controls.paused.then(|| format!("it is paused; `epilogue resume {name}` ends that"));
    Ok(Asked { object: None, rules: vec![name.to_owned()], warnings: paused.into_iter().chain(braked).collect() })
}

async fn for_object(cluster: &Cluster, installation: Option<Installation>, options: &Options) -> Result<Asked> {
    let (kind, object) = named_object(cluster, &options.object, options.namespace.as_deref()).await?;
    let instance = &options.connection.instance;
    let mut asked = Asked { object: Some(Reference::to(&object)), ..Asked::default() };
    let holders = match installation {
        Some(installation) => holders(&installation.with_teams_around(&object).await, &object),
        None => instance.rules_with_status(&object).into_iter().map(|rule| (rule, None)).collect(),
    };
    for (rule, obstacle) in
        holders.into_iter().filter(|(rule, _)| options.rule.as_ref().is_none_or(|only| only == rule))
    {
        if let Some(obstacle) = obstacle {
            asked.warnings.push(format!("a retry cannot help: {obstacle}"));
            continue;
        }
        let mark = Timestamp::now().to_string();
        let marked = cluster.annotate(&kind, &object.identity(), &instance.retry_annotation(&rule), Some(&mark)).await;
        marked.context("cannot annotate the object")?;
        asked.rules.push(rule);
    }
    ensure!(
        !asked.rules.is_empty() || !asked.warnings.is_empty(),
        "no such cleanup is pending; `{}` says what holds the object",
        options.connection.epilogue(&format!("explain {}", Reference::to(&object).arguments()))
    );
    Ok(asked)
}

/// Each rule that owes the object a cleanup, and what keeps that from starting.
fn holders(installation: &Installation, object: &Object) -> Vec<(String, Option<String>)> {
    let steps = listing::steps(object, &installation.rules.iter().collect::<Vec<_>>()).into_iter();
    let holder = |(rule, step): (_, Step)| {
        let held = Held::of(object, rule, &step, &installation.ledger)?;
        let is_blocked = matches!(step, Step::Hold(_)) || held.is(State::Braked);
        Some((held.rule, is_blocked.then_some(held.reason)))
    };
    steps.filter(|(_, step)| step.is_owed()).filter_map(holder).collect()
}
