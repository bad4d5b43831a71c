//! The command line: a file per command.

mod audit;
mod authoring;
mod connection;
mod files;
mod logging;
mod manifests;
mod operating;
mod output;
mod plugin_sources;
mod run;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

/// Runs cleanup code, as sandboxed WebAssembly plugins, when Kubernetes objects are deleted.
#[derive(Parser)]
#[command(name = "epilogue", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller
    Run(run::Options),
    #[command(flatten)]
    Operating(operating::Command),
    #[command(flatten)]
    Authoring(authoring::Command),
    /// Print Kubernetes objects that follow from rules; needs no cluster
    #[command(subcommand)]
    Manifests(manifests::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    execute(Cli::parse_from(command_first(std::env::args_os().collect())).command).unwrap_or_else(|error| {
        eprintln!("epilogue: {}", crate::text::line(crate::text::with_causes(error.as_ref())));
        ExitCode::FAILURE
    })
}

/// kubectl takes its cluster flags before the command as well as after it.
fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    const FLAGS: [&str; 6] = ["--context", "--kubeconfig", "--namespace", "-n", "--host-namespace", "--instance"];
    let mut end = 1;
    while let Some(word) = arguments.get(end).and_then(|word| word.to_str()) {
        match word.split_once('=') {
            Some((flag, _)) if FLAGS.contains(&flag) => end += 1,
            None if FLAGS.contains(&word) => end += 2,
            _ => break,
        }
    }
    if end < arguments.len() {
        arguments[1..].rotate_left(end - 1);
    }
    arguments
}

/// How the user calls us.
fn program_name() -> &'static str {
    let is_plugin = std::env::args_os().next().is_some_and(|path| Path::new(&path).ends_with("kubectl-epilogue"));
    if is_plugin { "kubectl epilogue" } else { "epilogue" }
}

fn execute(command: Command) -> Result<ExitCode> {
    // A rule whose guests spin takes up to one thread, so there must be another.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(options) => run::execute(options).await,
            Command::Operating(command) => operating::execute(command).await,
            Command::Authoring(command) => authoring::execute(command).await,
            Command::Manifests(command) => manifests::execute(command),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "epilogue", &mut script);
                _ = std::io::stdout().write_all(&script);
                Ok(ExitCode::SUCCESS)
            }
        }
    });
    // A compilation cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
