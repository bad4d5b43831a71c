//! The commands for people who run a cluster. They work from the ledger and live lists, and never call the host.

mod entry;
mod explain;
mod foreign;
pub mod installation;
mod leaks;
mod listing;
mod pause;
mod plan;
mod release;
mod resume;
mod retry;
mod secrets;
mod status;
mod strays;
mod teams;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Show the host, its rules, every held object and orphaned finalizers; exit 1 if a person is needed
    Status(status::Options),
    /// Say why an object is still here, and what to do next
    Explain(explain::Options),
    /// Show what a directory's rules would do to this cluster now
    Plan(plan::Options),
    /// List the outside resources that no object has; exit 1 if there are any, and 2 if in doubt
    Leaks(leaks::Options),
    /// Try a held object's cleanup now, or all of a rule's
    Retry(retry::Options),
    /// Stop a rule's cleanups at once, until `resume`
    Pause(pause::Options),
    /// End a pause; or open a tripped brake, and admit its backlog
    Resume(resume::Options),
    /// Take finalizers off without cleanup; only lists until --yes
    Release(release::Options),
}

pub async fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Status(options) => status::execute(options).await,
        Command::Explain(options) => explain::execute(options).await,
        Command::Plan(options) => plan::execute(options).await,
        Command::Leaks(options) => leaks::execute(options).await,
        Command::Retry(options) => retry::execute(options).await,
        Command::Pause(options) => pause::execute(options).await,
        Command::Resume(options) => resume::execute(options).await,
        Command::Release(options) => release::execute(options).await,
    }
}
