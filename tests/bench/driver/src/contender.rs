//! Starts Epilogue or one of its peers, each with the same job.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use epilogue_tests::{Build, Server, repository_path};
use serde_json::{Value, json};

use crate::arena::{Arena, until};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Epilogue,
    EpilogueWatch,
    Floor,
    ControllerRuntime,
    ControllerRuntimeMetadata,
    KubeRs,
    Kopf,
    Wasmtime,
    Boto3,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Epilogue => "Epilogue",
            Self::EpilogueWatch => "Epilogue, freshness: Watch",
            Self::Floor => "floor",
            Self::ControllerRuntime => "controller-runtime",
            Self::ControllerRuntimeMetadata => "controller-runtime, metadata only",
            Self::KubeRs => "kube-rs",
            Self::Kopf => "kopf",
            Self::Wasmtime => "bare wasmtime",
            Self::Boto3 => "boto3",
        })
    }
}

impl Contender {
    pub const CONTROLLERS: [Self; 5] = [Self::Epilogue, Self::Floor, Self::ControllerRuntime, Self::KubeRs, Self::Kopf];

    pub const CLEANERS: [Self; 6] =
        [Self::Epilogue, Self::Floor, Self::EpilogueWatch, Self::ControllerRuntime, Self::KubeRs, Self::Kopf];

    /// Without a URL, its cleanup is empty.
    pub fn start(self, arena: &Arena, cleanup_url: Option<&str>) -> Result<Running> {
        let built = |name: &str| target_dir().join("peers").join(name).display().to_string();
        let command = match self {
            Self::Epilogue | Self::EpilogueWatch => {
                let mut spec = cleanup(arena, cleanup_url)?;
                if self == Self::EpilogueWatch {
                    spec["freshness"] = json!("Watch");
                }
                write_spec(arena, "bench", spec, "!held")?;
                return Running::host(arena);
            }
            Self::Floor => vec![built("floor")],
            Self::KubeRs => vec![built("kube-rs")],
            Self::ControllerRuntime => vec![built("controller-runtime")],
            Self::ControllerRuntimeMetadata => vec!["METADATA_ONLY=1".to_owned(), built("controller-runtime")],
            Self::Kopf => python_peer("kopf_peer.py")?.into(),
            Self::Wasmtime | Self::Boto3 => bail!("{self} is no controller"),
        };
        Ok(Running::spawn(arena, cleanup_url.map(|url| format!("CLEANUP_URL={url}")).into_iter().chain(command)))
    }
}

/// The command that runs it.
pub fn python_peer(file: &str) -> Result<[String; 2]> {
    let python = std::env::var("EPILOGUE_BENCH_PYTHON").context("Python is not set up; `make bench` does that")?;
    Ok([python, repository_path("tests/bench/python").join(file).display().to_string()])
}

pub fn write_rule(arena: &Arena, name: &str, cleanup_url: Option<&str>, selector: &str) -> Result<()> {
    write_spec(arena, name, cleanup(arena, cleanup_url)?, selector)
}

fn cleanup(arena: &Arena, url: Option<&str>) -> Result<Value> {
    Ok(match url {
        Some(url) => json!({
            "plugin": "http-call",
            "config": {"method": "DELETE", "url": format!("{url}/{{{{ object.metadata.name }}}}")},
            "allow": {"http": [{"url": format!("{url}/"), "methods": ["DELETE"]}]},
        }),
        None => {
            std::fs::write(arena.plugin_dir().join("nothing.wasm"), Build::guest("nothing"))?;
            json!({"plugin": "nothing"})
        }
    })
}

pub fn write_spec(arena: &Arena, name: &str, mut spec: Value, selector: &str) -> Result<()> {
    spec["match"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": selector}]);
    let rule = json!({"apiVersion": "epilogue.dev/v1", "kind": "Rule", "metadata": {"name": name}, "spec": spec});
    Ok(std::fs::write(arena.plugin_dir().join(format!("{name}.json")), rule.to_string())?)
}

/// A drop kills it.
pub struct Running {
    pub process: Server,
    log: PathBuf,
}

impl Running {
    /// Epilogue, with whatever the plugin directory holds.
    pub fn host(arena: &Arena) -> Result<Self> {
        Self::host_with(arena, &["--namespace=bench"])
    }

    pub fn host_with(arena: &Arena, flags: &[&str]) -> Result<Self> {
        let path = |path: PathBuf| path.display().to_string();
        let command = [
            format!("EPILOGUE_BUNDLED_DIR={}", path(Build::bundled_dir())),
            format!("EPILOGUE_CACHE_DIR={}", path(arena.plane.folder().join("cache"))),
            path(target_dir().join("release/epilogue").canonicalize().context("`make bench` builds the host")?),
            "run".to_owned(),
            "--admin-addr=127.0.0.1:0".to_owned(),
            format!("--plugin-dir={}", path(arena.plugin_dir())),
        ];
        Ok(Self::spawn(arena, command.into_iter().chain(flags.iter().map(ToString::to_string))))
    }

    /// With no environment but what `command` begins with, so that no proxy or tuning gets in.
    fn spawn(arena: &Arena, command: impl IntoIterator<Item = String>) -> Self {
        let start = ["-i".to_owned(), format!("KUBECONFIG={}", arena.plane.kubeconfig().display())];
        let log = arena.plane.folder().join("contender.log");
        let arguments: Vec<_> = start.into_iter().chain(command).collect();
        Self { process: Server::start(Path::new("env"), &arguments, &log), log }
    }

    /// Waits for `work`, unless the process ends first.
    pub async fn sees_through<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let has_ended = async || Ok(crate::usage::resident(&self.process).is_err());
        tokio::select! {
            done = work => done,
            _ = until("it ends", Duration::from_secs(1), has_ended) => bail!("it ended or hangs, saying:\n{}", self.last_words()?),
        }
    }

    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(&self.log)?)
    }

    pub async fn logs(&self, times: usize, text: &str) -> Result<()> {
        let has_logged = async || Ok(self.log()?.matches(text).count() >= times);
        self.sees_through(until(text, Duration::from_millis(10), has_logged)).await
    }

    fn last_words(&self) -> Result<String> {
        let log = self.log()?;
        Ok(log[log.floor_char_boundary(log.len().saturating_sub(2000))..].to_owned())
    }
}

pub fn target_dir() -> PathBuf {
    Build::bundled_dir().parent().map(Path::to_owned).unwrap_or_default()
}
