//! Compiles in a child process of this binary. The compiler's memory goes back to the system when
//! it ends, it can be stopped, and if it crashes the host does not.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use wasmtime::Engine;

use super::wrap;
use crate::sandbox::engines;

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "compile-plugin";
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const LOW_PRIORITY: i32 = 10;

/// Whether compiling it takes seconds and hundreds of MiB, as for a guest that brings an interpreter.
pub fn is_large(wasm: &[u8]) -> bool {
    wasm.len() > 1 << 20
}

pub struct Compiler {
    small: Semaphore,
    large: Semaphore,
}

impl Compiler {
    pub fn new() -> Self {
        Self { small: Semaphore::new(2), large: Semaphore::new(1) }
    }

    /// Returns native code for `engine`. Dropping the future stops the compiler.
    pub async fn compile(&self, engine: &Engine, wasm: Arc<[u8]>) -> Result<Vec<u8>> {
        let _permit = if is_large(&wasm) { &self.large } else { &self.small }.acquire().await?;
        match spawn(wasm.len()) {
            Ok(child) => tokio::time::timeout(TIMEOUT, converse(child, &wasm))
                .await
                .map_err(|_| anyhow!("the compiler did not finish within {} minutes", TIMEOUT.as_secs() / 60))?,
            Err(error) => {
                tracing::warn!(%error, "cannot start a process for the compiler; compiling in this one");
                let engine = engine.clone();
                tokio::task::spawn_blocking(move || precompile(&engine, &wasm)).await.context("the compiler failed")?
            }
        }
    }
}

fn spawn(bytes: usize) -> std::io::Result<tokio::process::Child> {
    // The link stays true when an upgrade replaces the file.
    let binary = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(binary);
    command.arg0("epilogue").args([COMMAND, &bytes.to_string()]).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

async fn converse(mut child: tokio::process::Child, wasm: &[u8]) -> Result<Vec<u8>> {
    // It stays open to the end: the child takes its closing for the host's death.
    let mut input = child.stdin.take().context("the compiler has no input")?;
    // If this fails the child has ended, and its status says why.
    _ = input.write_all(wasm).await;
    let output = child.wait_with_output().await.context("the compiler failed")?;
    let said = String::from_utf8_lossy(&output.stderr);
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

/// The child's side: `bytes` of WebAssembly come on stdin, and native code goes to stdout.
pub fn serve(bytes: u64) -> ExitCode {
    let work = || {
        let mut wasm = Vec::new();
        std::io::stdin().take(bytes).read_to_end(&mut wasm)?;
        std::thread::spawn(|| {
            _ = std::io::stdin().read(&mut [0]);
            std::process::exit(1);
        });
        if is_large(&wasm) {
            _ = rustix::process::setpriority_process(None, LOW_PRIORITY);
        }
        // Where memory runs out, Linux should end this process and not the host.
        _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let mut output = std::io::stdout();
        output.write_all(&precompile(&Engine::new(&engines::config())?, &wasm)?)?;
        anyhow::Ok(output.flush()?)
    };
    work().map_or_else(
        |error| {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    let damaged = |error| anyhow::Error::from(error).context("damaged or incomplete WebAssembly");
    match wasm {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            wasmtime::Module::validate(engine, wasm).map_err(damaged)?;
            engine.precompile_component(&wrap::component(wasm)?).map_err(damaged)
        }
        [0, b'a', b's', b'm', ..] => engine.precompile_component(wasm).map_err(damaged),
        _ => bail!("not a WebAssembly file"),
    }
}
