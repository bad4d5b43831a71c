//! `epilogue test`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use crate::cases::{self, Transcript, Verdict};
use crate::catalog::Listing;
use crate::cli::bundled::Bundled;
use crate::cli::output::{Output, exit_code};
use crate::document::Diagnostic;
use crate::rule::Site;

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

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    bundled: Bundled,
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
    let (catalog, faults) = super::load(&options.dir, &options.bundled, Site::default(), None).await?;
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
    options.output.print(&results, |results| {
        results.faults.iter().for_each(|fault| eprintln!("error: {fault}"));
        let cases: String = results.cases.iter().map(|verdict| verdict_text(verdict, options.verbose)).collect();
        if cases.is_empty() {
            cases
        } else {
            format!("{cases}\n{} passed, {} failed\n", results.passed, results.failed)
        }
    })?;
    Ok(exit_code(results.failed == 0 && results.faults.is_empty()))
}

fn case_files(folder: &Path) -> Result<Listing> {
    ensure!(folder.is_dir(), "there is no folder {}; cases go there, as *.yaml files", folder.display());
    Ok(Listing::read(folder)?)
}

fn verdict_text(verdict: &Verdict, verbose: bool) -> String {
    let run = |title: &str, attempts: &[Transcript]| -> String {
        let attempt = |(index, attempt): (usize, &Transcript)| format!("{title} {}\n{}", index + 1, attempt.text());
        attempts.iter().enumerate().map(attempt).collect()
    };
    let mut details = verdict.failure.clone().unwrap_or_default();
    if verbose || verdict.failure.is_some() {
        details += &(run("attempt", &verdict.attempts) + &run("second run, attempt", &verdict.second_run));
    }
    let details: String = details.lines().map(|line| format!("      {line}\n")).collect();
    match verdict.failure {
        None => format!("ok    {}\n{details}", verdict.name),
        Some(_) => format!("FAIL  {} ({})\n{details}", verdict.name, verdict.place),
    }
}
