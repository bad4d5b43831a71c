//! A contender starts, finds work waiting on every object, and does it as fast as it can.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::StatusCode;

use super::PEAK;
use crate::arena::{Arena, FINALIZER, OBJECTS, Phase};
use crate::backend::Backend;
use crate::contender::Contender;
use crate::results::Results;
use crate::{Options, usage};

pub const FEW: usize = 2_000;
pub const MANY: usize = 20_000;
pub const RATE: &str = "objects/s";
pub const CPU: &str = "CPU ms/object";
pub const CPU_WITH_START: &str = "CPU ms/object, with the start";
pub const REQUESTS: &str = "requests/object";
pub const PROTECT: &str = "Protecting objects that exist";
const VERBS: [&str; 3] = ["GET", "PATCH", "PUT"];

pub fn case(objects: usize, calls_backend: bool) -> String {
    format!("{objects} deletions, {}", if calls_backend { "HTTP DELETE of 20 ms" } else { "empty cleanup" })
}

pub async fn delete(options: &Options, results: &mut Results, objects: usize, rounds: u8) -> Result<()> {
    let objects = options.count(objects);
    for calls_backend in [false, true] {
        for round in options.rounds(rounds) {
            let backend = Backend::answering(StatusCode::NO_CONTENT).await?;
            let course = Course::new(Phase::Deleting, calls_backend.then_some(backend)).await?;
            // kopf takes longer over many objects than the others together, so one round has to do.
            let sits_out = |contender: &Contender| *contender == Contender::Kopf && objects > FEW && round > 0;
            for contender in options.lineup(&Contender::CLEANERS, round).into_iter().filter(|it| !sits_out(it)) {
                results.add(&case(objects, calls_backend), contender, &course.measure(contender, objects).await?);
            }
        }
    }
    Ok(())
}

pub async fn protect(options: &Options, results: &mut Results) -> Result<()> {
    for round in options.rounds(3) {
        let course = Course::new(Phase::Unprotected, None).await?;
        for contender in options.lineup(&Contender::CONTROLLERS, round) {
            results.add(PROTECT, contender, &course.measure(contender, options.count(FEW)).await?);
        }
    }
    Ok(())
}

struct Course {
    arena: Arena,
    phase: Phase,
    backend: Option<Backend>,
}

struct Cost {
    time: Duration,
    cpu: Duration,
    server_cpu: Duration,
    requests: f64,
    peak: f64,
}

impl Course {
    async fn new(phase: Phase, backend: Option<Backend>) -> Result<Self> {
        Ok(Self { arena: Arena::start().await?, phase, backend })
    }

    /// A run with one object shows what starting costs, which is taken off.
    async fn measure(&self, contender: Contender, objects: usize) -> Result<[(&'static str, f64); 6]> {
        // This one fills the contender's caches on disk.
        self.run(contender, 1).await?;
        let (start, all) = (self.run(contender, 1).await?, self.run(contender, objects + 1).await?);
        let each = |start: Duration, all: Duration| all.saturating_sub(start).as_secs_f64() / objects as f64;
        Ok([
            (RATE, each(start.time, all.time).recip()),
            (CPU, each(start.cpu, all.cpu) * 1e3),
            (CPU_WITH_START, all.cpu.as_secs_f64() * 1e3 / (objects + 1) as f64),
            ("control plane CPU ms/object", each(start.server_cpu, all.server_cpu) * 1e3),
            (REQUESTS, (all.requests - start.requests) / objects as f64),
            (PEAK, all.peak),
        ])
    }

    async fn run(&self, contender: Contender, objects: usize) -> Result<Cost> {
        let Self { arena, backend, .. } = self;
        let mould = arena.mould_for(contender, self.phase).await?;
        let requests = arena.requests("configmaps", &VERBS).await?;
        arena.seed(&mould, 0..objects).await?;
        let (revision, server_cpu, started) = (arena.store.revision().await?, arena.cpu()?, Instant::now());
        let running = contender.start(arena, backend.as_ref().map(|backend| backend.url.as_str()))?;
        match self.phase {
            Phase::Deleting => running.sees_through(arena.gone(0..objects)).await?,
            _ => running.sees_through(arena.rewritten(objects, revision)).await?,
        }
        let (time, server_cpu) = (started.elapsed(), arena.cpu()? - server_cpu);
        let (cpu, peak) = (usage::cpu(&running.process)?, usage::peak(&running.process)?);
        drop(running);
        let requests = arena.requests("configmaps", &VERBS).await? - requests;

        ensure!(
            backend.iter().all(|backend| backend.names() == objects),
            "{contender} released objects without cleanup"
        );
        let left = arena.api.call("GET", OBJECTS, None).await?;
        let is_protected = |object: &serde_json::Value| object["metadata"]["finalizers"][0] == FINALIZER;
        ensure!(left["items"].as_array().into_iter().flatten().all(is_protected), "{contender} left objects out");
        backend.iter().for_each(Backend::forget_names);
        arena.store.clear().await?;
        Ok(Cost { time, cpu, server_cpu, requests, peak })
    }
}
