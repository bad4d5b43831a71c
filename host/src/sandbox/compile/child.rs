//! The compiler's process: WebAssembly comes on stdin, and native code goes to stdout.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use wasmtime::Engine;

use super::cache::Cache;
use super::functions::{Functions, Shape};
use super::progress::Reporter;
use super::{is_large, wrap};
use crate::sandbox::engines;

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "compile-plugin";
const LOW_PRIORITY: i32 = 10;

#[derive(clap::Args, Default)]
pub struct Job {
    pub bytes: u64,
    #[arg(long)]
    pub full_effort: bool,
    #[arg(long, allow_hyphen_values = true)]
    pub cache_dir: Option<PathBuf>,
}

impl Job {
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = vec![COMMAND.into(), self.bytes.to_string().into()];
        arguments.extend(self.full_effort.then(|| "--full-effort".into()));
        arguments.extend(self.cache_dir.iter().flat_map(|folder| ["--cache-dir".into(), folder.into()]));
        arguments
    }
}

pub fn serve(job: &Job) -> ExitCode {
    let work = || {
        let mut wasm = Vec::new();
        std::io::stdin().take(job.bytes).read_to_end(&mut wasm)?;
        std::thread::spawn(|| {
            _ = std::io::stdin().read(&mut [0]);
            std::process::exit(1);
        });
        // Where memory runs out, Linux should end this process and not the host.
        _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let mut output = std::io::stdout();
        output.write_all(&compile(job, &wasm)?)?;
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

fn compile(job: &Job, wasm: &[u8]) -> Result<Vec<u8>> {
    let mut config = engines::config();
    let engine = Engine::new(config.parallel_compilation(job.full_effort))?;
    if !is_large(wasm) {
        return precompile(&engine, wasm);
    }
    if !job.full_effort {
        _ = rustix::process::setpriority_process(None, LOW_PRIORITY);
        return precompile(&engine, wasm);
    }
    let (shape, cache) = (Shape::of(wasm), job.cache_dir.as_ref().map(|folder| Cache::new(folder, &engine)));
    let earlier = cache.as_ref().and_then(|cache| cache.get(&shape.key)).unwrap_or_default();
    let functions = Arc::new(Functions::new(earlier, Reporter::start(shape.functions)));
    let code = precompile(&Engine::new(config.enable_incremental_compilation(functions.clone())?)?, wasm)?;
    if let Some(cache) = cache.filter(|_| functions.is_worth_saving()) {
        cache.put(&shape.key, &functions.pack());
    }
    Ok(code)
}

pub fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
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
