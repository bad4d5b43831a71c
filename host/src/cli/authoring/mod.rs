//! The commands for people who write rules and plugins.

mod check;
mod new;
mod push;
mod schema;
mod test;
mod try_out;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Subcommand;

use super::files::read_directory;
use super::plugin_sources::PluginSources;
use crate::catalog::Catalog;
use crate::document::Diagnostic;
use crate::rule::Site;
use crate::sandbox::compiler;

const NO_RULES: &str = "has no rules; they go in *.yaml, *.yml or *.json files, and subfolders are not read";

#[derive(Subcommand)]
pub enum Command {
    /// Validate and list rules, or describe a plugin; needs no cluster
    Check(check::Options),
    /// Start a plugin in Rust, Python, JavaScript, TypeScript or Go
    New(new::Options),
    /// Run a plugin's offline cases; needs no cluster
    Test(test::Options),
    /// Run a plugin on a live object, and show its writes instead of sending them
    Try(try_out::Options),
    /// Upload a plugin to a registry, and print the address that pins it
    Push(push::Options),
    /// Print the JSON Schema of a rule, for editors
    Schema(schema::Options),
    /// How the host compiles a plugin in a process of its own
    #[command(name = compiler::COMMAND, hide = true)]
    Compile(compiler::Job),
}

pub async fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(options) => check::execute(options).await,
        Command::New(options) => new::execute(&options),
        Command::Test(options) => test::execute(options).await,
        Command::Try(options) => try_out::execute(options).await,
        Command::Push(options) => push::execute(options).await,
        Command::Schema(options) => schema::execute(options).await,
        Command::Compile(job) => Ok(compiler::serve(&job)),
    }
}

/// A directory's rules with all their plugins, and what is wrong with them.
async fn load(
    directory: &Path,
    plugins: &PluginSources,
    site: Site,
    namespace: Option<&str>,
) -> Result<(Arc<Catalog>, Vec<Diagnostic>)> {
    let (catalog, mut report) = plugins.load(&read_directory(directory)?, site, namespace, &[]).await?;
    if catalog.rules.is_empty() && report.faults.is_empty() {
        report.faults.push(Diagnostic::new(&directory.to_string_lossy(), None, NO_RULES));
    }
    Ok((catalog, report.faults))
}
