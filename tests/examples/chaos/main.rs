//! `make chaos`: two replicas and thousands of objects while everything fails, and then an audit.
//!
//! The seed fixes the order of the operations and of the faults. Their timing is the machine's.

mod audit;
mod faults;
mod observer;
mod outside;
mod sabotage;
mod workload;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use epilogue_tests::{ControlPlane, Scene};
use serde_json::{Value, json};

use faults::Setup;
use observer::Observer;
use outside::Outside;
use workload::Workload;

/// After the last fault, a lease has to run out and every back-off has to pass.
const RECOVERY: Duration = Duration::from_secs(90);

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// The least number of objects to create
    #[arg(long, default_value_t = 5000)]
    objects: usize,

    /// How often each kind of fault strikes
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    /// Break the host on purpose instead, and succeed only if the audit finds every kind of violation
    #[arg(long)]
    sabotage: bool,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (options, started) = (Options::parse(), Instant::now());
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane).await.with_audit_log();
    let outside = Outside::start(plane.etcd().await).await;
    let first_revision = outside.revision().await;
    let mut setup = Setup::set(plane, &scene, &outside).await;

    let workload = Workload::new(&scene, options.seed);
    let observer = Observer::default();
    let run = async {
        if options.sabotage {
            sabotage::run(&setup, &workload).await;
            return Ok(());
        }
        let schedule = faults::schedule(options.seed, options.rounds);
        let length = schedule.iter().map(faults::Strike::usual_length).sum();
        workload.run_during(setup.strike_all(schedule), options.objects, length).await
    };
    tokio::select! {
        ran = run => ran?,
        never = observer.run(&scene, &outside) => match never {},
    }
    workload.delete_everything().await?;
    // It waits for as long as objects keep going.
    let (mut left, mut since) = (usize::MAX, Instant::now());
    while left > 0 && since.elapsed() < if options.sabotage { RECOVERY / 18 } else { RECOVERY } {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let now_left = scene.list().await.len();
        if now_left < left {
            (left, since) = (now_left, Instant::now());
        }
    }

    let mut plane = setup.stop_hosts();
    let findings = audit::audit(
        audit::history(&mut plane, &scene, first_revision).await?,
        &outside.calls(),
        &scene.audit_lines(),
        &observer.quiet_spans(),
    );
    println!("seed {}, {} s\n{findings}", options.seed, started.elapsed().as_secs());
    let (runs, content) = observer.runs();
    println!("{runs:>6} runs of `epilogue status`, of which {content} exited 0");
    let counts = findings.violations().map(|(_, uids)| uids.len());
    let (passed, verdict) = match options.sabotage {
        true => (!counts.contains(&0), "the audit finds every kind of violation"),
        // A run in which few objects ever got the finalizer proves nothing.
        false => (
            counts == [0; 6]
                && content > 0
                && findings.objects >= options.objects
                && findings.cleaned * 3 >= findings.objects,
            "the promises held",
        ),
    };
    println!("{}: {verdict}", if passed { "PASSED" } else { "FAILED to show that" });
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Top-level keys of `changes` replace the rule's own.
fn write_rule(scene: &Scene, outside: &Outside, changes: Value) {
    let mut rule = json!({
        "match": [scene.entry(json!({"labelSelector": "managed=yes"}))],
        "plugin": "cleaner",
        "config": {"method": "DELETE", "url": format!("{}/{{{{ object.metadata.uid }}}}", outside.url)},
        "allow": {"http": [{"url": outside.url, "methods": ["DELETE"]}]},
        "limits": {"timeout": "5s"},
        "retry": {"min": "250ms", "max": "4s"},
    });
    rule.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    scene.write_rule("main", rule);
}
