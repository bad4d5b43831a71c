//! `epilogue test`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;

use crate::cases::{self, Verdict};
use crate::catalog::{Listing, Stamp};
use crate::cli::output::{Output, exit_code};
use crate::cli::plugin_sources::PluginSources;
use crate::document::Diagnostic;
use crate::rule::Site;
use crate::text;

/// Polling also works on the mounted and shared folders that give no notifications.
const WATCH_INTERVAL: Duration = Duration::from_millis(150);

#[derive(Args)]
pub struct Options {
    /// A plugin directory, with its cases in DIR/cases/*.yaml
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Run only the cases whose name or file contains this text
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,

    /// Show every attempt's calls and log, and not only those of cases that fail
    #[arg(short, long)]
    verbose: bool,

    /// Run again whenever a rule, a plugin or a case changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,

    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    plugins: PluginSources,
}

#[derive(Default, Serialize)]
struct Results {
    passed: usize,
    failed: usize,
    cases: Vec<Verdict>,
    /// In rules, plugins and case files.
    faults: Vec<Diagnostic>,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    if !options.watch {
        return run_and_report(&options).await;
    }
    ensure!(options.dir.is_dir(), "there is no folder {} to watch", options.dir.display());
    let stamps = || [options.dir.clone(), options.dir.join("cases")].map(|folder| Stamp::take(&folder).ok());
    let mut tested = stamps();
    loop {
        if let Err(error) = run_and_report(&options).await {
            eprintln!("error: {}", text::line(text::with_causes(error.as_ref())));
        }
        eprintln!("\nWatching {} for changes. Ctrl-C stops.\n", text::line(options.dir.to_string_lossy()));
        // Two looks have to agree, so that a file is not read while a compiler writes it.
        let mut last = stamps();
        tested = loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            if std::mem::replace(&mut last, stamps()) == last && last != tested {
                break last;
            }
        };
    }
}

async fn run_and_report(options: &Options) -> Result<ExitCode> {
    let results = run_cases(options).await;
    if let Ok(results) = &results {
        options.output.print(results, |results| results_text(results, options.verbose))?;
    }
    if let Some(file) = &options.junit {
        // Even if no case ran, so that CI does not show the report of an earlier run.
        let report = match &results {
            Ok(results) => cases::junit(&results.cases, results.faults.iter().map(ToString::to_string).collect()),
            Err(error) => cases::junit(&[], vec![text::line(text::with_causes(error.as_ref()))]),
        };
        let write = || file.parent().map_or(Ok(()), std::fs::create_dir_all).and(std::fs::write(file, report?));
        write().with_context(|| format!("cannot write {}", file.display()))?;
    }
    results.map(|results| exit_code(results.failed == 0 && results.faults.is_empty()))
}

async fn run_cases(options: &Options) -> Result<Results> {
    let (catalog, faults) = super::load(&options.dir, &options.plugins, Site::default(), None).await?;
    let mut results = Results { faults, ..Results::default() };
    if results.faults.is_empty() {
        let folder = options.dir.join("cases");
        for (name, content) in case_files(&folder)?.rules {
            let file = format!("cases/{name}");
            let content = content.map_err(|why| vec![Diagnostic::new(&file, None, why)]);
            let written = content.and_then(|content| cases::read(&file, &content.bytes));
            for case in written.map_err(|faults| results.faults.extend(faults)).unwrap_or_default() {
                if options.case.as_ref().is_none_or(|text| case.name.contains(text) || file.contains(text)) {
                    results.cases.push(cases::run(&case, &catalog).await);
                }
            }
        }
        let wanted = options.case.as_ref().map(|text| format!(" with {text:?} in its name")).unwrap_or_default();
        ensure!(!results.cases.is_empty() || !results.faults.is_empty(), "{} has no case{wanted}", folder.display());
    }
    results.failed = results.cases.iter().filter(|verdict| verdict.failure.is_some()).count();
    results.passed = results.cases.len() - results.failed;
    if !options.verbose {
        let attempts =
            results.cases.iter_mut().flat_map(|verdict| verdict.attempts.iter_mut().chain(&mut verdict.second_run));
        attempts.for_each(|attempt| attempt.cluster = None);
    }
    Ok(results)
}

fn case_files(folder: &Path) -> Result<Listing> {
    ensure!(folder.is_dir(), "there is no folder {}; cases go there, as *.yaml files", folder.display());
    Ok(Listing::read(folder)?)
}

fn results_text(results: &Results, verbose: bool) -> String {
    results.faults.iter().for_each(|fault| eprintln!("error: {fault}"));
    let cases: String = results.cases.iter().map(|verdict| verdict_text(verdict, verbose)).collect();
    if cases.is_empty() { cases } else { format!("{cases}\n{} passed, {} failed\n", results.passed, results.failed) }
}

fn verdict_text(verdict: &Verdict, verbose: bool) -> String {
    let mut details = verdict.failure.clone().unwrap_or_default();
    details.extend(verdict.warnings.iter().map(|warning| format!("warning: {warning}\n")));
    if verbose || verdict.failure.is_some() {
        details += &verdict.transcript();
    }
    let details: String = details.lines().map(|line| format!("      {line}\n")).collect();
    match verdict.failure {
        None => format!("ok    {}\n{details}", verdict.name),
        Some(_) => format!("FAIL  {} ({})\n{details}", verdict.name, verdict.place),
    }
}
