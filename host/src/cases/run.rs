//! Runs a case, and then runs it again to see that the plugin can bear that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::format::{Again, Case, Ending, Given, Step};
use super::observed::Observed;
use super::runner::CaseRunner;
use super::script::Scripted;
use super::scrub::Scrubber;
use super::transcript::Transcript;
use super::{compare, inventory};
use crate::catalog::Catalog;
use crate::document::{Diagnostic, Origin, Problem};
use crate::text;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub name: String,
    /// File and line.
    pub place: String,
    /// Lines of text that are safe to print.
    pub failure: Option<String>,
    pub warnings: Vec<Diagnostic>,
    pub attempts: Vec<Transcript>,
    pub second_run: Vec<Transcript>,
    #[serde(skip)]
    pub file: String,
    #[serde(skip)]
    pub duration: Duration,
}

impl Verdict {
    /// Each attempt's calls and log, as lines that are safe to print.
    pub fn transcript(&self) -> String {
        let run = |title: &str, attempts: &[Transcript]| -> String {
            let attempt = |(index, attempt): (usize, &Transcript)| format!("{title} {}\n{}", index + 1, attempt.text());
            attempts.iter().enumerate().map(attempt).collect()
        };
        run("attempt", &self.attempts) + &run("second run, attempt", &self.second_run)
    }
}

pub struct Written {
    pub name: String,
    pub(super) case: Case,
    origin: Origin,
}

pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Written>, Vec<Diagnostic>> {
    let written = |(case, origin): (Case, Origin)| Written {
        name: text::line(case.name.as_deref().unwrap_or(file)),
        case,
        origin,
    };
    Ok(crate::document::read_documents(file, bytes)?.into_iter().map(written).collect())
}

pub async fn run(written: &Written, catalog: &Catalog) -> Verdict {
    let Written { name, case, origin } = written;
    let mut run = Run { origin, transcripts: Vec::new(), first_run: None, effects: Arc::default(), idle_mode: None };
    let started = Instant::now();
    let failure = run.case(case, catalog).await.err();
    let second_run = run.transcripts.split_off(run.first_run.unwrap_or(run.transcripts.len()));
    let mut warnings = run.effects.warnings();
    warnings.extend(run.idle_mode);
    // A case that fails stops early, and leaves much unused.
    if failure.is_none() {
        warnings.extend(run.effects.unused());
    }
    Verdict {
        name: name.clone(),
        place: text::line(origin.place("")),
        failure,
        warnings: warnings.iter().map(|warning| origin.locate(warning)).collect(),
        attempts: run.transcripts,
        second_run,
        file: text::line(&origin.file),
        duration: started.elapsed(),
    }
}

struct Run<'a> {
    origin: &'a Origin,
    transcripts: Vec<Transcript>,
    /// How many attempts the first run had, once it is over.
    first_run: Option<usize>,
    effects: Arc<Scripted>,
    idle_mode: Option<Problem>,
}

impl Run<'_> {
    async fn case(&mut self, case: &Case, catalog: &Catalog) -> Result<(), String> {
        if let Some(expected) = &case.inventory {
            let listed = inventory::run(case, expected, catalog).await.map_err(|problem| self.fault(problem))?;
            self.effects = listed.effects;
            self.note(&listed.observed, "/inventory")?;
            let place = text::line(self.origin.place("/inventory"));
            return listed
                .diff
                .map_or(Ok(()), |diff| Err(format!("{place}: the inventory differs (- expected, + actual)\n{diff}")));
        }
        check_order(case).map_err(|problem| self.fault(problem))?;
        let mut runner = CaseRunner::new(case, catalog).await.map_err(|problem| self.fault(problem))?;
        (self.effects, self.idle_mode) = (runner.effects.clone(), runner.idle_mode());
        self.steps(&mut runner, &case.attempts, "/attempts").await?;
        if !ends_in_done(&case.attempts) {
            return Ok(());
        }
        self.first_run = Some(self.transcripts.len());
        runner.start_over(&case.again).map_err(|problem| self.fault(problem))?;
        if case.again.attempts.is_empty() {
            self.second_run(&mut runner, &case.attempts).await
        } else {
            self.steps(&mut runner, &case.again.attempts, "/again/attempts").await
        }
    }

    async fn steps(&mut self, runner: &mut CaseRunner, steps: &[Step], pointer: &str) -> Result<(), String> {
        for (index, step) in steps.iter().enumerate() {
            let pointer = format!("{pointer}/{index}");
            let given = format!("{pointer}/given");
            runner.apply(&step.given, &given).map_err(|problem| self.fault(problem.under(&given)))?;
            let observed = self.attempt(runner, &pointer).await?;
            if let Some(diff) = compare::attempt(step, &observed) {
                let place = text::line(self.origin.place(&pointer));
                return Err(format!("{place}: attempt {} differs (- expected, + actual)\n{diff}", index + 1));
            }
        }
        Ok(())
    }

    async fn second_run(&mut self, runner: &mut CaseRunner, steps: &[Step]) -> Result<(), String> {
        const NOT_IDEMPOTENT: &str = "not idempotent: when it runs again after it was done, as it may after a restart,";
        let before = runner.effects.objects.lock().contents();
        let mut last = String::new();
        for (index, step) in steps.iter().enumerate() {
            runner.act_as_controllers(&step.given).map_err(|problem| self.fault(problem))?;
            let observed = self.attempt(runner, "/again").await?;
            match observed.ending() {
                (Ending::Done, _) => {
                    // Otherwise the case's own earlier patches would count as the plugin's changes.
                    for later in &steps[index + 1..] {
                        let patches = Given { patch: later.given.patch.clone(), ..Given::default() };
                        runner.act_as_controllers(&patches).map_err(|problem| self.fault(problem))?;
                    }
                    let changes = compare::contents(&before, &runner.effects.objects.lock().contents());
                    return changes.map_or(Ok(()), |diff| {
                        Err(format!("{NOT_IDEMPOTENT} the plugin changes the cluster (- first run, + second)\n{diff}"))
                    });
                }
                (ending, reason) => last = format!("{}: {reason}", ending.name()),
            }
        }
        Err(format!(
            "{NOT_IDEMPOTENT} the plugin ends in {last}\nWhat is already gone must count as success. If the server \
             would answer otherwise the second time, say so under `again`.\n"
        ))
    }

    async fn attempt(&mut self, runner: &mut CaseRunner, pointer: &str) -> Result<Observed, String> {
        let observed = runner.attempt().await.map_err(|problem| self.fault(problem.under(pointer)))?;
        self.note(&observed, pointer).map(|()| observed)
    }

    fn note(&mut self, observed: &Observed, pointer: &str) -> Result<(), String> {
        let mut transcript = Transcript::new(observed, false, &Scrubber::default());
        transcript.cluster = self.effects.traffic.lock().take();
        self.transcripts.push(transcript);
        match self.effects.replies.lock().unscripted.first() {
            Some(entry) => {
                Err(self.fault(Problem::new(pointer, format!("no reply is scripted for a request; add under {entry}"))))
            }
            None => Ok(()),
        }
    }

    fn fault(&self, problem: Problem) -> String {
        format!("{}\n", self.origin.locate(&problem))
    }
}

fn ends_in_done(steps: &[Step]) -> bool {
    steps.last().is_some_and(|step| step.outcome == Ending::Done)
}

fn check_order(case: &Case) -> Result<(), Problem> {
    for (pointer, steps) in [("/attempts", &case.attempts), ("/again/attempts", &case.again.attempts)] {
        if let Some(done) = steps.iter().position(|step| step.outcome.is_final()).filter(|done| done + 1 < steps.len())
        {
            return Err(Problem::new(format!("{pointer}/{}", done + 1), "no attempt follows one that is done"));
        }
    }
    let has_again = case.again != Again::default();
    if case.object.is_empty() {
        Err(Problem::new("/object", "is required"))
    } else if case.attempts.is_empty() {
        Err(Problem::new("/attempts", "needs at least one attempt"))
    } else if has_again && !ends_in_done(&case.attempts) {
        Err(Problem::new("/again", "has no effect, since only a case that ends in done runs again"))
    } else if !case.again.attempts.is_empty() && !ends_in_done(&case.again.attempts) {
        Err(Problem::new("/again/attempts", "must end in done"))
    } else {
        Ok(())
    }
}
