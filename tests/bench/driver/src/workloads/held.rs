//! A healthy rule beside one whose backend is down, with 10,000 deletions waiting for it.

use std::time::Instant;

use anyhow::Result;
use http::StatusCode;
use serde_json::json;

use super::PEAK;
use super::single::latencies;
use crate::arena::{Arena, Phase};
use crate::backend::Backend;
use crate::contender::{Contender::Epilogue, write_rule};
use crate::results::Results;
use crate::{Options, usage};

pub const BEFORE: &str = "A healthy rule, before 10000 objects are deleted";
pub const AFTER: &str = "A healthy rule, while those are held";
pub const DURING: &str = "A healthy rule, while those have their first attempts";
pub const STATUS_WRITES: &str = "status writes/s";
pub const EVENTS: &str = "Events/s";
/// The healthy rule's objects are numbered from here.
const HEALTHY: usize = 1_000_000;

pub async fn run(options: &Options, results: &mut Results) -> Result<()> {
    let (held, samples) = (options.count(10_000), options.count(1000));
    for _ in options.rounds(3) {
        let (arena, backend) = (Arena::start().await?, Backend::answering(StatusCode::SERVICE_UNAVAILABLE).await?);
        let body = json!({"metadata": {"labels": {"held": "yes"}}});
        let mould = async |phase| arena.mould_of(phase, "epilogue.dev/failing", body.clone()).await;
        let (live, deleting) = (mould(Phase::Protected).await?, mould(Phase::Deleting).await?);
        arena.store.put(&arena.mould(Phase::Protected).await?, HEALTHY..HEALTHY + 10_000).await?;
        arena.seed(&live, 0..held).await?;
        write_rule(&arena, "failing", Some(&backend.url), "held")?;
        let host = Epilogue.start(&arena, None)?;
        let mut numbers = HEALTHY..;
        host.sees_through(arena.delete_singly(numbers.by_ref().take(20))).await?;
        results.add(BEFORE, Epilogue, &latencies(&arena.delete_singly(numbers.by_ref().take(samples)).await?));

        arena.store.put_singly(&deleting, 0..held).await?;
        let first = numbers.next();
        let times = arena
            .delete_singly(first.into_iter().chain(numbers.by_ref().take_while(|_| backend.names() < held)))
            .await?;
        results.add(DURING, Epilogue, &latencies(&times));

        let counts = async || {
            let (patches, events) =
                (arena.requests("configmaps", &["PATCH"]).await?, arena.requests("events", &["POST"]).await?);
            anyhow::Ok([patches, events, backend.calls() as f64])
        };
        let (before, started) = (counts().await?, Instant::now());
        let times = arena.delete_singly(numbers.by_ref().take(samples)).await?;
        let (after, seconds) = (counts().await?, started.elapsed().as_secs_f64());
        let rates = [
            (STATUS_WRITES, (after[0] - before[0] - samples as f64) / seconds),
            (EVENTS, (after[1] - before[1]) / seconds),
            ("repeated attempts/s", (after[2] - before[2]) / seconds),
            (PEAK, usage::peak(&host.process)?),
        ];
        results.add(AFTER, Epilogue, &[&latencies(&times)[..], &rates].concat());
    }
    Ok(())
}
