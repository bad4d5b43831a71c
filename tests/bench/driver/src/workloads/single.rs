//! From a DELETE to the news that the object is gone, with nothing else going on.

use anyhow::Result;

use super::{P50, P99};
use crate::Options;
use crate::arena::{Arena, Phase};
use crate::contender::Contender;
use crate::results::{Results, percentile};

pub const CASE: &str = "Single deletions on an idle cluster";
const WARM_UP: usize = 20;

pub async fn run(options: &Options, results: &mut Results) -> Result<()> {
    let objects = WARM_UP + options.count(400);
    for round in options.rounds(5) {
        let arena = Arena::start().await?;
        for contender in options.lineup(&Contender::CONTROLLERS, round) {
            arena.seed(&arena.mould_for(contender, Phase::Protected).await?, 0..objects).await?;
            let running = contender.start(&arena, None)?;
            running.sees_through(arena.delete_singly(0..WARM_UP)).await?;
            let times = running.sees_through(arena.delete_singly(WARM_UP..objects)).await?;
            results.add(CASE, contender, &latencies(&times));
        }
    }
    Ok(())
}

pub fn latencies(times: &[f64]) -> [(&'static str, f64); 2] {
    [(P50, percentile(times, 0.5)), (P99, percentile(times, 0.99))]
}
