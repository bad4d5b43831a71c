//! The promises, as properties of seeded runs.

use std::time::Duration;

use super::tests::{DONE, RETRY, object, rule, status};
use super::*;
use crate::outcome::Outcome;

/// A cluster with one name in it, and a host that does whatever the lifecycle says while anything
/// else may happen. It keeps its own record of what was cleaned, apart from the `History`.
struct Simulation {
    random: fastrand::Rng,
    rule: Rule,
    now: Instant,
    incarnation: u32,
    words: Vec<&'static str>,
    history: History,
    tried: Vec<String>,
    cleaned: Vec<String>,
}

impl Simulation {
    fn uid(&self) -> String {
        self.incarnation.to_string()
    }

    fn is(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    fn toggle(&mut self, word: &'static str) {
        if self.is(word) { self.words.retain(|other| *other != word) } else { self.words.push(word) }
    }

    fn disturb(&mut self) {
        match self.random.u8(0..17) {
            0 => (self.incarnation, self.words) = (self.incarnation + 1, vec!["held"; self.random.usize(0..2)]),
            1 | 2 if !self.is("deleting") => self.toggle("deleting"),
            3 if self.random.bool() => self.toggle("skip"),
            4 => self.toggle("unselected"),
            5 => self.toggle("undecided"),
            6 if self.random.bool() => self.toggle("outside"),
            // A restart, with a status on the object that claims all it can.
            7 | 8 => {
                self.history = History::new(self.uid());
                let status = serde_json::from_value(status(&self.uid())).unwrap();
                self.history.restore(&status, self.now, jiff::Timestamp::now());
            }
            11 => {
                self.rule.mode = [Mode::Active, Mode::Paused, Mode::Release, Mode::Retire][self.random.usize(0..4)];
                self.history.forget_retirement();
            }
            12 => self.rule.mode = Mode::Active,
            13 if !self.is("deleting") => self.toggle("former"),
            9 => self.history.hurry(),
            10 => self.history.set_back(RETRY, self.now, 0),
            _ => self.now += Duration::from_secs(self.random.u64(0..400)),
        }
    }

    fn step(&mut self) -> Step {
        let step = next(&object(&self.uid(), &self.words.join(" ")), &self.rule, Some(&self.history), self.now);
        match step {
            Step::Attempt => {
                let reason = String::new();
                let outcome = match self.random.u8(0..4) {
                    0 => DONE,
                    1 => Outcome::Wait { delay: Duration::ZERO, reason },
                    2 => Outcome::Retry { not_before: None, reason },
                    _ => Outcome::Stalled { reason },
                };
                self.cleaned.extend((outcome == DONE).then(|| self.uid()));
                self.tried.push(self.uid());
                self.history.note_try(self.now);
                let cause = if self.is("deleting") { Cause::Deleted } else { Cause::Retired };
                self.history.record(&outcome, cause, RETRY, self.now, 0);
            }
            // Writes fail half the time.
            Step::Protect | Step::DropFormer | Step::Unprotect | Step::Release | Step::LetGo(_)
                if self.random.bool() =>
            {
                self.words.retain(|word| !["held", "former"].contains(word));
                self.words.extend(matches!(step, Step::Protect | Step::DropFormer).then_some("held"));
            }
            Step::Ask(gate) if self.random.bool() => self.history.pass(gate),
            _ => {}
        }
        step
    }
}

/// Calls `check` with each step of many seeded runs, and with the words that held before it.
fn simulate(mut check: impl FnMut(&Simulation, &[&str], &Step) -> bool) {
    let rules = [
        "finalizer: {formerNames: [Former]}",
        "finalizer: {formerNames: [Former]}, onUnmatch: Release",
        "finalizer: {formerNames: [Former], add: false}",
        "finalizer: {formerNames: [Former]}, deadline: {after: 5m, then: Release}, brake: {max: 1, per: 1m}",
    ]
    .map(rule);
    let mut kinds_of_step = std::collections::HashSet::new();
    for seed in 0..240 {
        let rule = rules[seed % rules.len()].clone();
        let random = fastrand::Rng::with_seed(seed as u64);
        let mut simulation = Simulation {
            random,
            rule,
            now: Instant::now(),
            incarnation: 0,
            words: vec![],
            history: History::new("0"),
            tried: vec![],
            cleaned: vec![],
        };
        for _ in 0..100 {
            simulation.disturb();
            let before = simulation.words.clone();
            let step = simulation.step();
            assert!(check(&simulation, &before, &step), "seed {seed}: {step:?} for {before:?}");
            kinds_of_step.insert(std::mem::discriminant(&step));
        }
    }
    assert_eq!(kinds_of_step.len(), 11, "the runs must reach every kind of step");
}

#[test]
fn promise_1_the_finalizer_leaves_only_after_done_or_a_persons_word() {
    simulate(|simulation, before, step| match step {
        Step::Release => simulation.cleaned.contains(&simulation.uid()),
        Step::LetGo(LetGoReason::Skip(_)) => before.contains(&"skip"),
        Step::LetGo(LetGoReason::Mode) => simulation.rule.mode == Mode::Release,
        Step::LetGo(LetGoReason::Deadline(_)) => {
            simulation.rule.deadline.is_some() && simulation.tried.contains(&simulation.uid())
        }
        Step::DropFormer => before.contains(&"held") && !before.contains(&"deleting"),
        Step::Unprotect => {
            let plainly_unmatched = before.contains(&"unselected") && !before.contains(&"undecided");
            let was_asked = simulation.rule.mode == Mode::Release
                || (simulation.rule.on_unmatch == OnUnmatch::Release && plainly_unmatched);
            was_asked && !before.contains(&"deleting")
        }
        _ => true,
    });
}

#[test]
fn promise_3_cleanup_runs_for_the_right_deleting_or_retiring_object_and_for_no_other() {
    simulate(|simulation, before, step| {
        let has = |word| before.contains(&word);
        let matches = simulation.rule.adds_finalizer || !(has("unselected") || has("undecided"));
        let is_owed = (has("deleting") || simulation.rule.mode == Mode::Retire)
            && (has("held") || has("former"))
            && !has("outside")
            && matches
            && simulation.history.uid() == simulation.uid();
        is_owed == step.is_owed()
            && (*step != Step::Attempt || matches!(simulation.rule.mode, Mode::Active | Mode::Retire))
    });
}
