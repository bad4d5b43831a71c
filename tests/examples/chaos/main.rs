//! `make chaos`: two replicas and thousands of objects while everything fails, and then an audit.
//!
//! The seed fixes the order of the operations and of the faults. Their timing is the machine's.

mod faults;
mod groups;
mod observer;
mod reads;
mod report;
mod sabotage;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use epilogue_tests::audit::{Evidence, History, Outside, Violation, audit};
use epilogue_tests::{Build, Scene};

use faults::Setup;
use groups::Group;
use observer::Observer;
use report::Column;
use workload::Workload;

/// After the last fault, a lease has to run out and every back-off has to pass.
const RECOVERY: Duration = Duration::from_secs(90);

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// The least number of objects to create
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    objects: u32,

    /// The most objects to create in a second; if that takes longer than the faults, they are spread out
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,

    /// How often each kind of fault strikes
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    /// Use only this kind of fault; may be repeated
    #[arg(long)]
    fault: Vec<faults::Strike>,

    /// Run this binary, such as a release build, in place of the debug build
    #[arg(long, value_name = "FILE")]
    host: Option<PathBuf>,

    /// Break the host on purpose instead, and succeed only if the audit finds every kind of violation
    #[arg(long)]
    sabotage: bool,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (options, started) = (Options::parse(), Instant::now());
    if let Some(binary) = &options.host {
        Build::use_host(binary.canonicalize()?);
    }
    let (plane, history) = History::start().await?;
    let mut scene = Scene::on(&plane).await.with_audit_log();
    scene.host_flags.push("--cluster-rules".to_owned());
    let outside = Outside::start(plane.etcd().await).await;
    let mut setup = Setup::set(plane, &scene, &outside).await;

    let (workload, objects) = (Workload::new(&scene, options.seed), options.objects as usize);
    let observer = Observer::default();
    let run = async {
        if options.sabotage {
            sabotage::run(&setup, &workload, &observer).await;
            return Ok(());
        }
        let schedule = faults::schedule(options.seed, options.rounds, &options.fault);
        let faulty: Duration = schedule.iter().map(faults::Strike::usual_length).sum();
        let length = faulty.max(Duration::from_secs(options.objects.into()) / options.rate);
        workload.run_during(setup.strike_all(schedule, length - faulty, &workload), objects, length).await
    };
    tokio::select! {
        ran = run => ran?,
        never = observer.run(&scene, &outside) => match never {},
    }
    println!("deleting what is left, after {} s and {} objects", started.elapsed().as_secs(), workload.created());
    workload.delete_everything().await?;
    // It waits for as long as objects keep going.
    let (mut left, mut since) = (usize::MAX, Instant::now());
    while left > 0 && since.elapsed() < if options.sabotage { RECOVERY / 18 } else { RECOVERY } {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let now_left = workload.left().await?;
        if now_left < left {
            (left, since) = (now_left, Instant::now());
        }
    }

    let (_plane, reads) = setup.stop_hosts();
    let (lines, quiet, mut columns) = (scene.audit_lines(), observer.quiet_spans(), Vec::new());
    for group in Group::ALL {
        let namespace = group.namespace(&scene);
        let (past, calls) = (history.of(&namespace).await?, outside.calls(&namespace));
        columns.push(Column {
            group,
            findings: audit(Evidence {
                terms: &group.terms(),
                past: &past,
                calls: &calls,
                lines: &lines,
                quiet: &quiet,
            }),
            calls: calls.len(),
            calls_from_the_watch: reads.calls_without_one(&group.objects(&scene), &past, &calls),
        });
    }
    drop(history);
    println!("seed {}, {} s", options.seed, started.elapsed().as_secs());
    report::print(&columns);
    let (runs, content) = observer.runs();
    println!("{runs} runs of `epilogue status`, of which {content} exited 0");

    let is_found = |violation| columns.iter().any(|column| column.findings.violations.contains_key(&violation));
    let mut claims = Vec::new();
    if options.sabotage {
        claims.push((Violation::ALL.into_iter().all(is_found), "the audit finds every kind of violation"));
    } else {
        let let_go = |cause| columns.iter().any(|column| column.findings.let_go.contains_key(cause));
        let reads_as_told = |column: &Column| (column.calls_from_the_watch > 0) == (column.group == Group::Watch);
        // A run in which few objects ever got the finalizer proves nothing.
        let has_cleaned = |column: &Column| column.findings.cleaned * 4 >= column.findings.objects.max(1);
        claims.extend([
            (!Violation::ALL.into_iter().any(is_found) && left == 0, "the promises held"),
            (columns.iter().all(reads_as_told), "cleanups began from the watch, and only under freshness: Watch"),
            (
                content > 0 && columns.iter().all(has_cleaned) && let_go("skipWhen") && let_go("shared"),
                "every rule had its share of the work",
            ),
        ]);
    }
    for (holds, claim) in &claims {
        println!("{}: {claim}", if *holds { "PASSED" } else { "FAILED to show that" });
    }
    Ok(if claims.iter().all(|(holds, _)| *holds) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
