//! A mass deletion among many owners, with and without `resource`.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use super::PEAK;
use super::backlog::{FEW, MANY, RATE};
use crate::arena::{Arena, Phase};
use crate::contender::{Contender, Running, write_rule};
use crate::results::Results;
use crate::{Options, usage};

pub const PLAIN: &str = "2000 deletions among 20000 objects";
pub const NAMED: &str = "2000 deletions among 20000 owners of a resource.id";

pub async fn run(options: &Options, results: &mut Results) -> Result<()> {
    let arena = Arena::start().await?;
    let (protected, deleting) = (arena.mould(Phase::Protected).await?, arena.mould(Phase::Deleting).await?);
    let doomed = options.count(MANY)..options.count(MANY) + options.count(FEW);
    arena.seed(&protected, 0..doomed.start).await?;
    for round in options.rounds(5) {
        for case in if round % 2 == 0 { [PLAIN, NAMED] } else { [NAMED, PLAIN] } {
            write_rule(&arena, "bench", None, "!held")?;
            if case == NAMED {
                name_the_resource(&arena)?;
            }
            let host = Running::host(&arena)?;
            host.logs(1, "listed").await?;
            arena.come_to_rest().await?;
            let (lists, started) = (arena.requests("configmaps", &["LIST"]).await?, Instant::now());
            arena.store.put_singly(&deleting, doomed.clone()).await?;
            host.sees_through(arena.gone(doomed.clone())).await?;
            let rate = doomed.len() as f64 / started.elapsed().as_secs_f64();
            let pages = arena.requests("configmaps", &["LIST"]).await? - lists;
            results.add(
                case,
                Contender::Epilogue,
                &[(RATE, rate), ("pages listed", pages), (PEAK, usage::peak(&host.process)?)],
            );
        }
    }
    Ok(())
}

/// From the object's data and in the widest scope, which costs most.
fn name_the_resource(arena: &Arena) -> Result<()> {
    let path = arena.plugin_dir().join("bench.json");
    let mut rule: serde_json::Value = std::fs::read_to_string(&path)?.parse()?;
    rule["spec"]["resource"] = json!({"id": "{{ object.metadata.name }}-{{ size(object.data) }}", "scope": "Cluster"});
    Ok(std::fs::write(path, rule.to_string())?)
}
