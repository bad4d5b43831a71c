//! `make crash`: records the writes of ten flows, and runs each flow again with a fault at each write.
//!
//! The idea is Sieve's (OSDI 2022). The audit is the chaos test's.

mod flows;
mod point;
mod run;
mod sabotage;
mod trap;
mod write;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use futures::{StreamExt, TryStreamExt};

use flows::Flow;
use point::{Point, Strike, name};
use run::{Outcome, Stage};
use sabotage::Defect;

/// Whether some writes happen at all depends on timing, so a run in which the fault did not strike is repeated.
const TRIES: usize = 3;

#[derive(Parser)]
struct Options {
    /// Run only this many of the points
    #[arg(long, value_name = "N")]
    sample: Option<usize>,

    /// Chooses the sample
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Run only this flow, and no sabotage; may be repeated
    #[arg(long)]
    flow: Vec<Flow>,

    /// Run only this point, as a failure names it
    #[arg(long, conflicts_with_all = ["sample", "flow"])]
    point: Option<Point>,

    /// How many runs go at once
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    NeverStruck,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (options, started) = (Options::parse(), Instant::now());
    let stage = Stage::start().await?;
    // A flow that cannot go on panics, and that is reported with its run.
    std::panic::set_hook(Box::new(|panic| {
        if panic.location().is_none_or(|place| !place.file().ends_with("src/objects.rs")) {
            eprintln!("{panic}");
        }
    }));
    let passed = match &options.point {
        Some(point) => try_point(&stage, point).await? == Verdict::Passed,
        None if options.flow.is_empty() => {
            let (swept, caught) = tokio::try_join!(sweep(&stage, Flow::value_variants(), &options), sabotage(&stage))?;
            swept && caught
        }
        None => sweep(&stage, &options.flow, &options).await?,
    };
    println!("{} in {} s", if passed { "PASSED" } else { "FAILED" }, started.elapsed().as_secs());
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn sweep(stage: &Stage, flows: &[Flow], options: &Options) -> Result<bool> {
    let recordings = futures::future::try_join_all(flows.iter().map(|flow| record(stage, *flow))).await?;
    let Some(recordings) = recordings.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
    let mut points = recordings.concat();
    if let Some(sample) = options.sample {
        // By name, so that a write more or less in a recording does not change the rest of the sample.
        let mix = |seed: u64, byte| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        points.sort_by_cached_key(|point| point.to_string().bytes().fold(options.seed, mix));
        points.truncate(sample);
    }
    // The slowest flow is the last, and should not be left to run alone.
    points.sort_by_key(|point| std::cmp::Reverse(point.flow as usize));
    let runs =
        futures::stream::iter(&points).map(async |point| anyhow::Ok((point.flow, try_point(stage, point).await?)));
    let verdicts: Vec<_> = runs.buffer_unordered(options.jobs.into()).try_collect().await?;

    let count = |flow: Option<Flow>, verdict| {
        verdicts.iter().filter(|found| flow.is_none_or(|flow| flow == found.0) && found.1 == verdict).count()
    };
    let row = |title: &str, flow, points: usize| {
        let [passed, failed, missed] =
            [Verdict::Passed, Verdict::Failed, Verdict::NeverStruck].map(|verdict| count(flow, verdict));
        let writes = points / Strike::value_variants().len();
        println!("{title:<10} {writes:>6} {:>6} {passed:>6} {failed:>6} {missed:>12}", passed + failed + missed);
    };
    println!("\nflow       writes points passed failed never struck");
    flows.iter().zip(&recordings).for_each(|(flow, points)| row(&name(*flow), Some(*flow), points.len()));
    row("all", None, recordings.iter().map(Vec::len).sum());
    // A flow in which many faults never struck proves little. A sample has too few points in each to judge them apart.
    let has_struck_enough = |flow| count(flow, Verdict::Passed) >= (count(flow, Verdict::NeverStruck) * 4).max(1);
    let has_tested_each_flow = options.sample.is_some() || flows.iter().all(|flow| has_struck_enough(Some(*flow)));
    Ok(count(None, Verdict::Failed) == 0 && has_struck_enough(None) && has_tested_each_flow)
}

/// The flow's points, unless it fails with no fault at all.
async fn record(stage: &Stage, flow: Flow) -> Result<Option<Vec<Point>>> {
    let mut outcome = stage.run(flow, None, None).await?;
    if !outcome.complaints().is_empty() {
        report(&format!("{} with no fault", name(flow)), &outcome, &format!("--flow {}", name(flow)));
        return Ok(None);
    }
    // How many heartbeats there are depends only on how long the flow takes.
    outcome.writes.retain(|write| !write::is_heartbeat(write) || write.ends_with(" 1"));
    println!("{} writes:\n    {}", name(flow), outcome.writes.join("\n    "));
    let at = |write: &String| {
        Vec::from_iter(Strike::value_variants().iter().map(|&strike| Point { flow, strike, write: write.clone() }))
    };
    Ok(Some(outcome.writes.iter().flat_map(at).collect()))
}

async fn try_point(stage: &Stage, point: &Point) -> Result<Verdict> {
    for _ in 0..TRIES {
        let outcome = stage.run(point.flow, Some(point), None).await?;
        if !outcome.complaints().is_empty() {
            report(&point.to_string(), &outcome, &format!("--point '{point}'"));
            return Ok(Verdict::Failed);
        }
        if outcome.has_struck {
            println!("passed        {point}");
            return Ok(Verdict::Passed);
        }
    }
    println!("NEVER STRUCK  {point}");
    Ok(Verdict::NeverStruck)
}

/// Whether the audit catches every broken host.
async fn sabotage(stage: &Stage) -> Result<bool> {
    let is_caught = async |defect: &Defect| {
        let (point, violation) = defect.exposure();
        let outcome = stage.run(point.flow, Some(&point), Some(*defect)).await?;
        let is_caught = outcome.has_struck && outcome.findings.violations.contains_key(&violation);
        let verdict = if is_caught { "caught" } else { "NOT CAUGHT" };
        println!("{verdict:<13} a host that {}: {}", name(*defect).replace('-', " "), outcome.complaints().join("; "));
        anyhow::Ok(is_caught)
    };
    Ok(!futures::future::try_join_all(Defect::value_variants().iter().map(is_caught)).await?.contains(&false))
}

fn report(title: &str, outcome: &Outcome, arguments: &str) {
    println!("FAILED        {title}");
    for (heading, lines) in [("found", &outcome.complaints()), ("writes", &outcome.writes), ("log", &outcome.log)] {
        println!("  {heading}:\n    {}", lines[lines.len().saturating_sub(40)..].join("\n    "));
    }
    println!("  To run it again: make crash CRASH=\"{arguments}\"");
}
