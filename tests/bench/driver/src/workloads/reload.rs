//! Plugins that change while the host works.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;
use epilogue_tests::{Build, repository_path};
use http::StatusCode;

use super::single::latencies;
use crate::arena::{Arena, Phase};
use crate::backend::Backend;
use crate::contender::Contender::Epilogue;
use crate::results::{Results, median, percentile};
use crate::{Options, usage};

pub const STEADY_P99: &str = "p99 ms with no change";
pub const SECONDS: &str = "s to take effect";
pub const SOAK: &str = "200 reloads and 100000 attempts";
pub const SOAK_MARKS: [(usize, &str); 4] =
    [(10, "MiB after a tenth"), (40, "MiB after 40%"), (70, "MiB after 70%"), (100, "MiB at the end")];
/// The smallest Rust plugin, a typical one and the largest.
pub const PLUGINS: [&str; 3] = ["nothing", "http-call", "mla"];
/// The end of the line that a load without faults logs.
const LOADED: &str = "faults=0";

pub fn case(plugin: &str) -> String {
    format!("Single deletions while the plugin {plugin} changes")
}

pub async fn during_deletions(options: &Options, results: &mut Results) -> Result<()> {
    for _ in options.rounds(3) {
        let (arena, backend) = (Arena::start().await?, Backend::answering(StatusCode::NO_CONTENT).await?);
        arena.seed(&arena.mould(Phase::Protected).await?, 0..5000).await?;
        let (mut numbers, mut versions) = (0.., 0..);
        for plugin in PLUGINS {
            // The deletions use the plugin that changes, except for this one, which has its example's rules.
            if plugin == "mla" {
                std::fs::copy(repository_path("plugins/mla/kubermatic.yaml"), arena.plugin_dir().join("mla.yaml"))?;
            }
            let host = Epilogue.start(&arena, (plugin == "http-call").then_some(&backend.url))?;
            host.sees_through(arena.delete_singly(numbers.by_ref().take(20))).await?;
            let steady = arena.delete_singly(numbers.by_ref().take(options.count(150))).await?;

            let is_changing = Cell::new(true);
            let changes = async {
                let mut seconds = Vec::new();
                for (earlier_loads, version) in (1..=options.count(6)).zip(&mut versions) {
                    let started = Instant::now();
                    change(&arena, plugin, version)?;
                    host.logs(earlier_loads + 1, LOADED).await?;
                    seconds.push(started.elapsed().as_secs_f64());
                }
                is_changing.set(false);
                Ok(median(&seconds))
            };
            let deletions = arena.delete_singly(numbers.by_ref().take_while(|_| is_changing.get()));
            let (seconds, times) = tokio::try_join!(changes, deletions)?;
            let more = [("slowest ms", percentile(&times, 1.0)), (STEADY_P99, percentile(&steady, 0.99))];
            results.add(&case(plugin), Epilogue, &[&[(SECONDS, seconds)][..], &latencies(&times), &more].concat());
        }
    }
    Ok(())
}

pub async fn soak(options: &Options, results: &mut Results) -> Result<()> {
    const ATTEMPTS_PER_RELOAD: usize = 500;
    let reloads = options.count(200);
    for _ in options.rounds(1) {
        let arena = Arena::start().await?;
        let deleting = arena.mould(Phase::Deleting).await?;
        let host = Epilogue.start(&arena, None)?;
        host.logs(1, "listed").await?;
        let mut resident = Vec::new();
        for reload in 0..reloads {
            let numbers = reload * ATTEMPTS_PER_RELOAD..(reload + 1) * ATTEMPTS_PER_RELOAD;
            arena.store.put_singly(&deleting, numbers.clone()).await?;
            host.sees_through(arena.gone(numbers)).await?;
            change(&arena, "nothing", reload)?;
            host.logs(reload + 2, LOADED).await?;
            resident.push(usage::resident(&host.process)?);
        }
        let at = |percent: usize| resident[(reloads * percent).div_ceil(100) - 1];
        results.add(SOAK, Epilogue, &SOAK_MARKS.map(|(percent, measure)| (measure, at(percent))));
    }
    Ok(())
}

/// Writes a version that the host has never compiled.
fn change(arena: &Arena, plugin: &str, version: usize) -> Result<()> {
    let custom_section = [&[0, 10, 1, b'v'][..], &(version as u64).to_le_bytes()].concat();
    Ok(std::fs::write(
        arena.plugin_dir().join(format!("{plugin}.wasm")),
        [Build::guest(plugin), custom_section].concat(),
    )?)
}
