//! Compiles in a child process of this binary. The compiler's memory goes back to the system when
//! it ends, it can be stopped, and if it crashes the host does not.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use wasmtime::Engine;

pub use super::child::{COMMAND, Job, serve};
pub use super::is_large;
use super::{child, progress};

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// How much of the machine a compilation takes. The native code is the same either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// One thread, at low priority for a large plugin, so that deletions and the lease go on.
    Gentle,
    /// For a person who waits: every core, the functions of earlier builds, and progress on a terminal.
    Full,
}

pub struct Compiler {
    effort: Effort,
    cache_dir: Option<PathBuf>,
    small: Semaphore,
    large: Semaphore,
}

impl Compiler {
    pub fn new(effort: Effort, cache_dir: Option<&Path>) -> Self {
        Self { effort, cache_dir: cache_dir.map(Path::to_owned), small: Semaphore::new(2), large: Semaphore::new(1) }
    }

    /// Returns native code for `engine`. Dropping the future stops the compiler.
    pub async fn compile(&self, engine: &Engine, wasm: Arc<[u8]>) -> Result<Vec<u8>> {
        let _permit = if is_large(&wasm) { &self.large } else { &self.small }.acquire().await?;
        let job = Job {
            bytes: wasm.len() as u64,
            full_effort: self.effort == Effort::Full,
            cache_dir: self.cache_dir.clone(),
        };
        match spawn(&job) {
            Ok(child) => tokio::time::timeout(TIMEOUT, converse(child, &wasm))
                .await
                .map_err(|_| anyhow!("the compiler did not finish within {} minutes", TIMEOUT.as_secs() / 60))?,
            Err(error) => {
                tracing::warn!(%error, "cannot start a process for the compiler; compiling in this one");
                let engine = engine.clone();
                let compile = move || child::precompile(&engine, &wasm);
                tokio::task::spawn_blocking(compile).await.context("the compiler failed")?
            }
        }
    }
}

fn spawn(job: &Job) -> std::io::Result<tokio::process::Child> {
    // The link stays true when an upgrade replaces the file.
    let binary = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(binary);
    command.arg0("epilogue").args(job.arguments()).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

async fn converse(mut child: tokio::process::Child, wasm: &[u8]) -> Result<Vec<u8>> {
    // It stays open to the end: the child takes its closing for the host's death.
    let mut input = child.stdin.take().context("the compiler has no input")?;
    let reports = child.stderr.take().context("the compiler has no output")?;
    // If this fails the child has ended, and its status says why.
    _ = input.write_all(wasm).await;
    let (output, said) = tokio::try_join!(child.wait_with_output(), progress::show(reports, wasm.len()))
        .context("the compiler failed")?;
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(1) => bail!("{}", said.trim()),
        _ => bail!(
            "the compiler ended with {}; a large plugin needs about 500Mi to compile, so check the host's memory limit. {}",
            output.status,
            said.trim()
        ),
    }
}
