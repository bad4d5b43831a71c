//! One round's control plane, and what can be seen of a contender from there.

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use epilogue_tests::{Api, ControlPlane};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::contender::Contender;
use crate::store::{self, MOULD_NAME, Mould, Store};
use crate::usage;

pub const OBJECTS: &str = "/api/v1/namespaces/bench/configmaps";
pub const FINALIZER: &str = "epilogue.dev/bench";
pub const TEAM_FINALIZER: &str = "namespacerule.epilogue.dev/bench";
/// With its metadata, about 1 KiB of JSON.
const FILLER_BYTES: usize = 600;
const PATIENCE: Duration = Duration::from_secs(900);
/// Between single deletions, so that each meets an idle contender.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Unprotected,
    Protected,
    Deleting,
}

pub struct Arena {
    pub plane: ControlPlane,
    pub api: Api,
    pub store: Store,
}

impl Arena {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::without_controllers().await?;
        let (api, store) = (plane.api().await, Store(plane.etcd().await));
        api.call("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": "bench"}}))).await?;
        let arena = Self { plane, api, store };
        std::fs::create_dir(arena.plugin_dir())?;
        Ok(arena)
    }

    pub fn plugin_dir(&self) -> PathBuf {
        self.plane.folder().join("plugins")
    }

    /// No contender may be running.
    pub async fn mould(&self, phase: Phase) -> Result<Mould> {
        self.mould_of(phase, FINALIZER, json!({})).await
    }

    /// As the contender would have left it. kopf keeps a copy of each object that it has handled.
    pub async fn mould_for(&self, contender: Contender, phase: Phase) -> Result<Mould> {
        if contender != Contender::Kopf || phase == Phase::Unprotected {
            return self.mould(phase).await;
        }
        let handled = json!({"data": {"filler": "x".repeat(FILLER_BYTES)}}).to_string() + "\n";
        let metadata = json!({"annotations": {"kopf.zalando.org/last-handled-configuration": handled}});
        self.mould_of(phase, FINALIZER, json!({"metadata": metadata})).await
    }

    pub async fn mould_of(&self, phase: Phase, finalizer: &str, mut object: Value) -> Result<Mould> {
        object["metadata"]["name"] = json!(MOULD_NAME);
        object["data"]["filler"] = json!("x".repeat(FILLER_BYTES));
        let created = self.api.call("POST", OBJECTS, Some(&object)).await?;
        let path = format!("{OBJECTS}/{MOULD_NAME}");
        if phase != Phase::Unprotected {
            let patch = json!({"metadata": {"finalizers": [finalizer]}});
            self.api.call("PATCH", &format!("{path}?fieldManager=controller"), Some(&patch)).await?;
        }
        if phase == Phase::Deleting {
            self.api.call("DELETE", &path, None).await?;
        }
        self.store.take_mould(created["metadata"]["uid"].as_str().context("no UID")?).await
    }

    /// Returns once the API server has taken the objects in, and is at rest again.
    pub async fn seed(&self, mould: &Mould, numbers: Range<usize>) -> Result<()> {
        self.store.put(mould, numbers).await?;
        self.come_to_rest().await
    }

    pub async fn come_to_rest(&self) -> Result<()> {
        let is_at_rest = async || {
            let before = self.cpu()?;
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok(self.cpu()? - before <= Duration::from_millis(20))
        };
        until("the control plane is at rest", Duration::ZERO, is_at_rest).await
    }

    /// Of etcd and the API server.
    pub fn cpu(&self) -> Result<Duration> {
        self.plane.servers().map(usage::cpu).sum()
    }

    /// It asks seldom while many are left, since asking takes CPU from the contender.
    pub async fn gone(&self, numbers: Range<usize>) -> Result<()> {
        let is_gone = async || {
            let left = self.store.count(numbers.clone()).await?;
            tokio::time::sleep(least_time_for(left)).await;
            Ok(left == 0)
        };
        until("the objects are gone", Duration::from_millis(2), is_gone).await
    }

    /// Until each of `count` objects has been written since `revision`.
    pub async fn rewritten(&self, count: usize, revision: usize) -> Result<()> {
        let is_done = async || {
            let left = (revision + count).saturating_sub(self.store.revision().await?);
            tokio::time::sleep(least_time_for(left)).await;
            Ok(left == 0 && !self.store.has_older(revision).await?)
        };
        until("the objects have been written", Duration::from_millis(5), is_done).await
    }

    /// The API server's own count of requests with one of these verbs.
    pub async fn requests(&self, resource: &str, verbs: &[&str]) -> Result<f64> {
        self.sum("apiserver_request_total{", resource, verbs).await
    }

    async fn sum(&self, series: &str, resource: &str, verbs: &[&str]) -> Result<f64> {
        let metrics = self.api.call("GET", "/metrics", None).await?;
        let has = |line: &str, label: &str, value: &str| line.contains(&format!("{label}=\"{value}\""));
        let lines = metrics.as_str().context("no metrics")?.lines().filter(|line| {
            line.starts_with(series)
                && has(line, "resource", resource)
                && verbs.iter().any(|verb| has(line, "verb", verb))
        });
        lines.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
    }

    /// The watches of a resource that are open, with the API server's own.
    pub async fn watches(&self, resource: &str) -> Result<f64> {
        self.sum("apiserver_longrunning_requests{", resource, &["WATCH"]).await
    }

    /// Deletes objects one by one, and gives the milliseconds from each request to the news that it is gone.
    pub async fn delete_singly(&self, numbers: impl Iterator<Item = usize>) -> Result<Vec<f64>> {
        // From the cache's present, and only these objects, so that others cost the watch nothing.
        let now = self.api.call("GET", &format!("{OBJECTS}?labelSelector=none&resourceVersion=0"), None).await?;
        let version = now["metadata"]["resourceVersion"].as_str().context("no version")?;
        let path = format!("{OBJECTS}?watch=true&labelSelector=!held&resourceVersion={version}");
        let mut events = Box::pin(self.api.watch(&path).await?);
        // The watch has taken the connection, and the first deletion should not pay for another.
        self.api.call("GET", "/livez/ping", None).await?;
        let mut times = Vec::new();
        for name in numbers.map(store::name) {
            tokio::time::sleep(PAUSE).await;
            let started = Instant::now();
            let held = self.api.call("DELETE", &format!("{OBJECTS}/{name}"), None).await?;
            ensure!(
                [FINALIZER, TEAM_FINALIZER].iter().any(|ours| held["metadata"]["finalizers"] == json!([ours])),
                "{name} was not protected"
            );
            loop {
                let event = tokio::time::timeout(PATIENCE, events.next()).await?.context("the watch ended")??;
                if event["type"] == "DELETED" && event["object"]["metadata"]["name"] == name {
                    break;
                }
            }
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        Ok(times)
    }
}

/// No contender does 5,000 objects a second.
fn least_time_for(objects: usize) -> Duration {
    (Duration::from_micros(200) * objects as u32).min(Duration::from_secs(1))
}

pub async fn until(what: &str, pause: Duration, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds().await? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(pause).await;
    }
    Ok(())
}
