//! The command line: a file per command.

mod admin;
mod check;
mod logging;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};

use crate::catalog::Loader;
use crate::sandbox::Sandbox;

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
    /// Validate and list rules, or describe a plugin; needs no cluster
    Check(check::Options),
}

#[derive(Args)]
struct Bundled {
    /// Where the bundled plugins are [default: ../share/epilogue/plugins, from the binary's folder]
    #[arg(long, value_name = "DIR", env = "EPILOGUE_BUNDLED_DIR")]
    bundled_dir: Option<PathBuf>,
}

impl Bundled {
    fn loader(&self) -> Result<Loader> {
        if let Some(directory) = &self.bundled_dir {
            ensure!(directory.is_dir(), "--bundled-dir {} is not a directory", directory.display());
        }
        let beside_binary = || {
            let binary = std::env::current_exe().and_then(std::fs::canonicalize).ok()?;
            Some(binary.parent()?.parent()?.join("share/epilogue/plugins")).filter(|directory| directory.is_dir())
        };
        Ok(Loader::new(Arc::new(Sandbox::new()?), self.bundled_dir.clone().or_else(beside_binary)))
    }
}

pub fn main() -> ExitCode {
    execute(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("epilogue: {}", crate::text::line(crate::text::with_causes(error.as_ref())));
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    // A rule whose guests spin takes up to one thread, so there must be another.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(options) => run::execute(options).await,
            Command::Check(options) => check::execute(options).await,
        }
    });
    // A compilation cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
