//! A contender starts among many objects. Those that are deleting come last in the list.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;

use super::PEAK;
use crate::arena::{Arena, OBJECTS, Phase, until};
use crate::contender::Contender::*;
use crate::contender::Running;
use crate::results::Results;
use crate::{Options, usage};

pub const FEW: usize = 10_000;
pub const MANY: usize = 100_000;
pub const HUGE_CASE: &str = "Start, periodic check and relist among 1000000 protected objects";
pub const SECONDS: &str = "s until the deleting are gone";
pub const WRITES: &str = "writes to protected objects";
pub const ADDS_AHEAD: &str = "adds ahead of the last release";

pub fn protected_case(objects: usize) -> String {
    format!("Restart and relist among {objects} protected objects")
}

pub fn unprotected_case(objects: usize) -> String {
    format!("Restart among {objects} unprotected objects, 100 deleting")
}

pub async fn among_protected(options: &Options, results: &mut Results) -> Result<()> {
    let caching = [Epilogue, ControllerRuntime, ControllerRuntimeMetadata, KubeRs, Kopf];
    // kopf would take many minutes over the larger number.
    for (objects, contenders) in [(FEW, &caching[..]), (MANY, &caching[..4])] {
        let objects = options.count(objects);
        let last = objects..objects + 1;
        for round in options.rounds(3) {
            let mut arena = Arena::start().await?;
            warm_up(&arena).await?;
            let mut has_kopfs_notes = None;
            for contender in options.lineup(contenders, round) {
                if has_kopfs_notes.replace(contender == Kopf) != Some(contender == Kopf) {
                    arena.store.put(&arena.mould_for(contender, Phase::Protected).await?, 0..objects).await?;
                }
                let deleting = arena.mould_for(contender, Phase::Deleting).await?;
                let writes = arena.requests("configmaps", &["PATCH"]).await?;
                arena.seed(&deleting, last.clone()).await?;
                let start = Instant::now();
                let running = contender.start(&arena, None)?;
                running.sees_through(arena.gone(last.clone())).await?;
                let seconds = start.elapsed().as_secs_f64();
                arena.come_to_rest().await?;
                let writes = arena.requests("configmaps", &["PATCH"]).await? - writes - 1.0;

                // A new API server has no history to resume a watch from, so this takes a list to find.
                let store = arena.store.clone();
                arena.plane.restart_api_server_after(store.put(&deleting, last.clone()), &[]).await?;
                running.sees_through(arena.gone(last.clone())).await?;
                arena.come_to_rest().await?;
                let writes = writes + arena.requests("configmaps", &["PATCH"]).await? - 1.0;
                let measured = [(SECONDS, seconds), (PEAK, usage::peak(&running.process)?), (WRITES, writes)];
                // Only for Epilogue is every write a PATCH.
                results.add(&protected_case(objects), contender, &measured[..2 + usize::from(contender == Epilogue)]);
            }
        }
    }
    Ok(())
}

pub async fn among_a_million(options: &Options, results: &mut Results) -> Result<()> {
    let objects = options.count(1_000_000);
    let last = objects..objects + 1;
    for _ in options.rounds(1) {
        let mut arena = Arena::start().await?;
        warm_up(&arena).await?;
        let (protected, deleting) = (arena.mould(Phase::Protected).await?, arena.mould(Phase::Deleting).await?);
        arena.store.put(&protected, 0..objects).await?;
        arena.seed(&deleting, last.clone()).await?;
        let (lists, start) = (arena.requests("configmaps", &["LIST"]).await?, Instant::now());
        let host = Running::host_with(&arena, &["--namespace=bench", "--resync-interval=1m"])?;
        host.sees_through(arena.gone(last.clone())).await?;
        let seconds = start.elapsed().as_secs_f64();

        let pages = async || anyhow::Ok(arena.requests("configmaps", &["LIST"]).await? - lists);
        let first_list = pages().await?;
        let has_checked = async || Ok(pages().await? >= 2.0 * first_list);
        host.sees_through(until("the periodic check has listed", Duration::from_secs(2), has_checked)).await?;

        let store = arena.store.clone();
        arena.plane.restart_api_server_after(store.put(&deleting, last.clone()), &[]).await?;
        host.sees_through(arena.gone(last.clone())).await?;
        results.add(HUGE_CASE, Epilogue, &[(SECONDS, seconds), (PEAK, usage::peak(&host.process)?)]);
    }
    Ok(())
}

pub async fn among_unprotected(options: &Options, results: &mut Results) -> Result<()> {
    for objects in [FEW, MANY].map(|objects| options.count(objects)) {
        for _ in options.rounds(3) {
            let arena = Arena::start().await?;
            let (unprotected, deleting) = (arena.mould(Phase::Unprotected).await?, arena.mould(Phase::Deleting).await?);
            warm_up(&arena).await?;
            arena.store.put(&unprotected, 0..objects).await?;
            arena.seed(&deleting, objects..objects + 100).await?;
            let (revision, start) = (arena.store.revision().await?, Instant::now());
            let running = Epilogue.start(&arena, None)?;
            running.sees_through(arena.gone(objects..objects + 100)).await?;
            let seconds = start.elapsed().as_secs_f64();
            let adds_ahead = changes_before_deletions(&arena, revision, 100).await?;

            let are_adds_flowing = async || Ok(arena.store.revision().await? > revision + objects.min(2000));
            running.sees_through(until("finalizers are added", Duration::from_millis(100), are_adds_flowing)).await?;
            let measured = [(SECONDS, seconds), (ADDS_AHEAD, adds_ahead), (PEAK, usage::peak(&running.process)?)];
            results.add(&unprotected_case(objects), Epilogue, &measured);
        }
    }
    Ok(())
}

/// From the API server's history.
async fn changes_before_deletions(arena: &Arena, revision: usize, mut deletions: usize) -> Result<f64> {
    let path = format!("{OBJECTS}?watch=true&resourceVersion={revision}");
    let (mut events, mut changes) = (Box::pin(arena.api.watch(&path).await?), 0.0);
    while deletions > 0 {
        let event = events.next().await.context("the watch ended")??;
        ensure!(event["type"] != "ERROR", "{event}");
        if event["type"] == "DELETED" { deletions -= 1 } else { changes += 1.0 }
    }
    Ok(changes)
}

/// Leaves Epilogue's compiled code and ledger behind, as an earlier run would have.
pub async fn warm_up(arena: &Arena) -> Result<()> {
    Epilogue.start(arena, None)?.logs(1, "listed").await
}
