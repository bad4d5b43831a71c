//! Epilogue's memory at rest, and among large objects.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::PEAK;
use super::restart::warm_up;
use crate::arena::{Arena, FINALIZER, Phase};
use crate::contender::{Contender, Running};
use crate::results::Results;
use crate::{Options, usage};

pub const IDLE: &str = "Idle, with every bundled plugin's examples loaded";
pub const RESIDENT: &str = "resident MiB";
pub const SIZES: [&str; 3] =
    ["5000 objects of 1 KiB", "5000 objects of 100 KiB", "5000 objects of 100 KiB, copied into an annotation"];

pub async fn idle(options: &Options, results: &mut Results) -> Result<()> {
    let arena = Arena::start().await?;
    for plugin in epilogue_tests::repository_path("plugins").read_dir()? {
        for file in plugin?.path().read_dir()? {
            let file = file?;
            if file.path().extension().is_some_and(|extension| extension == "yaml") {
                std::fs::copy(file.path(), arena.plugin_dir().join(file.file_name()))?;
            }
        }
    }
    // The first round compiles them, and the others find them compiled.
    for _ in options.rounds(5) {
        let host = Running::host(&arena)?;
        host.logs(1, "listed").await?;
        ensure!(host.log()?.contains("faults=0"), "not every example loaded:\n{}", host.log()?);
        tokio::time::sleep(Duration::from_secs(3)).await;
        let measured =
            [(RESIDENT, usage::resident(&host.process)?), ("of which not files", usage::anonymous(&host.process)?)];
        results.add(IDLE, Contender::Epilogue, &measured);
    }
    Ok(())
}

pub async fn large(options: &Options, results: &mut Results) -> Result<()> {
    let bulk = "x".repeat(99 << 10);
    let applied = json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": bulk}});
    let bodies = [json!({}), json!({"data": {"bulk": bulk}}), json!({"data": {"bulk": bulk}, "metadata": applied})];
    for (case, body) in SIZES.into_iter().zip(bodies) {
        for peak in peaks(options, &body).await? {
            results.add(case, Contender::Epilogue, &[(PEAK, peak)]);
        }
    }
    Ok(())
}

/// In each round the host lists all objects, protects a tenth and cleans up a fiftieth.
async fn peaks(options: &Options, body: &Value) -> Result<Vec<f64>> {
    let arena = Arena::start().await?;
    let mould = async |phase| arena.mould_of(phase, FINALIZER, body.clone()).await;
    let (unprotected, deleting) = (mould(Phase::Unprotected).await?, mould(Phase::Deleting).await?);
    let protected = mould(Phase::Protected).await?;
    warm_up(&arena).await?;
    let objects = options.count(5000);
    let (to_protect, to_clean) = (objects / 10, objects / 50);
    arena.store.put(&protected, 0..objects - to_protect - to_clean).await?;
    let mut peaks = Vec::new();
    for _ in options.rounds(3) {
        arena.store.put(&unprotected, objects - to_protect - to_clean..objects - to_clean).await?;
        arena.seed(&deleting, objects - to_clean..objects).await?;
        let revision = arena.store.revision().await?;
        let host = Running::host(&arena)?;
        host.sees_through(arena.gone(objects - to_clean..objects)).await?;
        let is_done = async || Ok(arena.store.revision().await? >= revision + to_protect + to_clean);
        host.sees_through(crate::arena::until("all are protected", Duration::from_millis(100), is_done)).await?;
        arena.come_to_rest().await?;
        peaks.push(usage::peak(&host.process)?);
    }
    Ok(peaks)
}
