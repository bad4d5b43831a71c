//! `epilogue pause`

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::installation::Installation;
use crate::cli::connection::Connection;
use crate::cli::output::Output;
use crate::ledger::Ledger;
use crate::rule::Mode;

#[derive(Args)]
pub struct Options {
    /// The rule whose cleanups are to stop
    #[arg(required_unless_present = "all")]
    rule: Option<String>,

    /// Every rule, also those that are added during the pause
    #[arg(long, conflicts_with = "rule")]
    all: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Paused {
    rules: Vec<String>,
    all: bool,
    warnings: Vec<String>,
    next: String,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let installation = Installation::find(&options.connection.connect().await?, &options.connection).await?;
    let installation = installation.with_teams_of(options.rule.as_deref().unwrap_or_default()).await;
    let named = options.rule.as_deref().map(|name| installation.rules_called(name)).transpose()?;
    let rule = named.and_then(|rules| rules.first().copied());
    let serial = installation.store.update(|ledger| ledger.pause(rule, Timestamp::now())).await?;
    let knows_of_it = |ledger: &Ledger| {
        ledger.rules.iter().all(|(name, record)| record.paused || ledger.pauses.since(name).is_none())
    };
    installation.wait_for_the_host(serial, "stop its cleanups", knows_of_it).await.context(
        "the pause is recorded, but cleanups may still start; the host may be too old to know pauses, so scale it to 0",
    )?;

    let paused: Vec<_> = rule.map_or_else(|| installation.loaded_rules().collect(), |rule| vec![rule]);
    let releasing = paused.iter().filter(|rule| rule.mode == Mode::Release);
    let unconfirmed = (!installation.has_live_host()).then(|| {
        "no host has confirmed it, as none has a heartbeat; one that cannot reach the ledger goes on".to_owned()
    });
    let result = Paused {
        rules: paused.iter().map(|rule| rule.name.clone()).collect(),
        all: options.all,
        warnings: releasing
            .map(|rule| format!("rule {} is in mode Release, and goes on letting go", rule.name))
            .chain(unconfirmed)
            .collect(),
        next: options.connection.epilogue(&format!("resume {}", options.rule.as_deref().unwrap_or("--all"))),
    };
    options.output.print(&result, |Paused { rules, all, warnings, next }| {
        let what = if *all { "All rules are".to_owned() } else { format!("Rule {} is", rules.join(", ")) };
        let warnings: String = warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
        format!("{what} paused. No cleanup starts, and objects are still protected.\n{warnings}To go on: {next}\n")
    })?;
    Ok(ExitCode::SUCCESS)
}
