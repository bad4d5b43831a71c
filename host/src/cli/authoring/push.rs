//! `epilogue push`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use oci_client::Reference;
use serde::Serialize;

use crate::catalog::Content;
use crate::cli::output::Output;
use crate::cli::plugin_sources::PluginSources;
use crate::oci;
use crate::rule::address;

#[derive(Args)]
pub struct Options {
    /// The plugin's .wasm file
    plugin: PathBuf,

    /// REGISTRY/REPOSITORY:TAG, with or without oci://; the tag defaults to latest
    #[arg(value_parser = address::parse_destination)]
    reference: Reference,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    plugins: PluginSources,
}

#[derive(Serialize)]
struct Pushed {
    /// For a rule's `plugin`.
    plugin: String,
    /// The manifest's.
    digest: String,
}

pub async fn execute(Options { plugin, reference, output, plugins }: Options) -> Result<ExitCode> {
    let Content { bytes, digest } =
        Content::read_plugin(&plugin).map_err(|why| anyhow!("{} {why}", plugin.display()))?;
    // A file that no host can load should not reach the registry, let alone take over a tag.
    plugins.sandbox()?.load(bytes.clone(), digest).await.with_context(|| plugin.display().to_string())?;
    let name = plugin.file_name().unwrap_or_default().to_string_lossy();
    let digest = (oci::push(&reference, &name, bytes, &plugins.plain_http_registry).await)
        .map_err(|why| anyhow!("{}: {why}", reference.whole()))?;
    let pushed = Pushed { plugin: address::pinned(&reference, &digest), digest };
    output.print(&pushed, |pushed| format!("{}\n", pushed.plugin))?;
    Ok(ExitCode::SUCCESS)
}
