//! `epilogue resume`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::entry::Held;
use super::installation::Installation;
use super::listing::{self, Reach};
use crate::cli::connection::Connection;
use crate::cli::output::{Output, sections};
use crate::ledger::{Applicant, Backlog, Ledger, Pauses};
use crate::rule::Class;
use crate::text;

#[derive(Args)]
pub struct Options {
    /// The rule that is paused, whose brake has tripped, or that `release --rule` has stopped
    #[arg(required_unless_present = "all")]
    rule: Option<String>,

    /// End every pause. No brake is opened
    #[arg(long, conflicts_with = "rule")]
    all: bool,

    /// Show the backlog, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Resumed {
    rule: String,
    was_paused: bool,
    /// After a pause, the rules whose brakes still hold.
    still_braked: Vec<String>,
    was_braked: bool,
    was_halted: bool,
    dry_run: bool,
    backlog: Vec<Held>,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let installation = Installation::find(&options.connection.connect().await?, &options.connection).await?;
    let installation = installation.with_teams_of(options.rule.as_deref().unwrap_or_default()).await;
    let ledger = &installation.ledger;
    let name = match &options.rule {
        Some(name) if ledger.pauses.since(name).is_none() => name,
        // Whoever ends a pause has not necessarily seen what the brake holds.
        _ => return end_pause(&installation, &options).await,
    };
    let tripped = ledger.brakes.get(name).and_then(|brake| brake.tripped);
    let rules = match installation.rules_called(name) {
        Err(_) if tripped.is_some() => Vec::new(),
        rules => rules?,
    };
    let was_halted = rules.iter().any(|rule| rule.controls.halted)
        || (Class::is_label(name) && ledger.requests.halts.contains_key(name));
    let halted_alone = ledger.requests.halts.get(name).is_some_and(|serial| *serial > ledger.requests.halt_all);
    ensure!(
        tripped.is_some() || !was_halted || halted_alone,
        "`release --all` has stopped the running hosts from adding finalizers; restart them to undo that"
    );

    let (mut shown, mut backlog) = (Vec::new(), Backlog::default());
    if tripped.is_some() {
        let gaps = listing::visit(&installation.cluster, &rules, None, Reach::Bounds, |_, object| {
            for (rule, step) in listing::steps(&object, &rules).into_iter().filter(|(_, step)| step.is_owed()) {
                shown.extend(Held::of(&object, rule, &step, ledger));
                backlog.add(&Applicant::of(&object));
            }
        })
        .await;
        ensure!(
            gaps.unlisted.is_empty(),
            "the backlog is not known in full, so nothing was admitted: {}",
            gaps.unlisted.join("; ")
        );
        Held::sort(&mut shown);
    }
    if !options.dry_run && (tripped.is_some() || was_halted) {
        let resume = |ledger: &mut Ledger| {
            // A later trip has a backlog that nobody has seen.
            if let Some(brake) =
                ledger.brakes.get_mut(name).filter(|brake| tripped.is_some() && brake.tripped == tripped)
            {
                brake.resume(backlog.clone());
            }
            ledger.requests.halts.remove(name);
            ledger.nudge(name, Timestamp::now());
        };
        installation.store.update(resume).await?;
    }
    let resumed = Resumed {
        rule: name.clone(),
        was_braked: tripped.is_some(),
        was_halted,
        dry_run: options.dry_run,
        backlog: shown,
        ..Resumed::default()
    };
    options.output.print(&resumed, |resumed| as_text(resumed, &options.connection))?;
    Ok(ExitCode::SUCCESS)
}

async fn end_pause(installation: &Installation, options: &Options) -> Result<ExitCode> {
    let (ledger, only) = (&installation.ledger, options.rule.as_deref());
    if let Some(name) = only.filter(|name| !ledger.pauses.rules.contains_key(*name)) {
        installation.rules_called(name)?;
    }
    if !options.dry_run {
        let resume = |ledger: &mut Ledger| match only {
            Some(name) => {
                let known: Vec<_> = ledger.labels().collect();
                ledger.pauses.resume(name, known.iter())
            }
            None => ledger.pauses = Pauses::default(),
        };
        installation.store.update(resume).await?;
    }
    let braked =
        ledger.brakes.iter().filter(|(name, brake)| brake.tripped.is_some() && only.is_none_or(|only| only == *name));
    let resumed = Resumed {
        rule: only.unwrap_or_default().to_owned(),
        was_paused: !ledger.pauses.is_empty(),
        still_braked: braked.map(|(name, _)| name.clone()).collect(),
        dry_run: options.dry_run,
        ..Resumed::default()
    };
    options.output.print(&resumed, |Resumed { was_paused, still_braked, dry_run, .. }| {
        let pause = only.map_or("every pause".to_owned(), |name| format!("the pause of rule {name}"));
        let result = match (was_paused, dry_run) {
            (false, _) => "No rule is paused.\n".to_owned(),
            (true, true) => format!("Nothing was changed. This would end {pause}.\n"),
            (true, false) => format!("Ended {pause}.\n"),
        };
        let brake = |name: &String| {
            let next = options.connection.epilogue(&format!("resume {name} --dry-run"));
            format!("The brake of rule {name} has tripped, and needs a `resume` of its own.\nNext: {next}\n")
        };
        result + &still_braked.iter().map(brake).collect::<String>()
    })?;
    Ok(ExitCode::SUCCESS)
}

fn as_text(
    Resumed { rule, was_braked, was_halted, dry_run, backlog, .. }: &Resumed,
    connection: &Connection,
) -> String {
    let objects = text::count(backlog.len(), "object");
    let result = match (was_braked, was_halted) {
        (false, false) => format!("The brake of rule {rule} has not tripped, so there is nothing to resume."),
        _ if *dry_run => format!(
            "Nothing was changed. This would admit {objects}:\nNext: {}",
            connection.epilogue(&format!("resume {rule}"))
        ),
        (true, _) => format!("Rule {rule} is resumed, and will clean up for {objects}."),
        (false, true) => format!("Rule {rule} adds its finalizer again."),
    };
    sections([("", Held::table(backlog)), ("", result + "\n")])
}
