use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::outcome::Outcome;
use crate::rule::{Retry, for_test};

const OURS: &str = "epilogue.dev/test";
const RETRY: Retry = Retry { min: Duration::from_secs(1), max: Duration::from_secs(300) };
const DONE: Outcome = Outcome::Done { note: None };

fn rule(extra: &str) -> Rule {
    for_test(&format!(
        "{{plugin: p, match: [{{apiVersion: v1, kind: Pod, namespaces: [in], when: object.spec.on}}], {extra}}}"
    ))
}

/// An object from words: `deleting`, `held`, `skip`, `unselected`, `undecided` and `outside`.
fn object(uid: &str, words: &str) -> Object {
    let is = |word| words.split(' ').any(|given| given == word);
    Object::new(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "uid": uid,
            "namespace": if is("outside") { "out" } else { "in" },
            "deletionTimestamp": is("deleting").then_some("2999-01-01T00:00:00Z"),
            "finalizers": if is("held") { json!(["example.com/other", OURS]) } else { json!(["example.com/other"]) },
            "annotations": {"skip.epilogue.dev/test": is("skip").then_some("why"), "skip.epilogue.dev/other": "why"},
        },
        "spec": if is("undecided") { json!({}) } else { json!({"on": !is("unselected")}) },
    }))
}

fn assert_steps(rule: &Rule, table: &[(&str, Step)]) {
    for (words, step) in table {
        assert_eq!(next(&object("u", words), rule, None, Instant::now()), *step, "{words}");
    }
}

fn undecided() -> Step {
    Step::Report(Notice::Undecided("`object.spec.on` failed: there is no `on`".to_owned()))
}

fn let_go() -> Step {
    Step::LetGo("why".to_owned())
}

#[test]
fn a_rule_that_adds_its_finalizer() {
    let table = [
        ("", Step::Protect),
        ("skip", Step::Protect),
        ("held", Step::Nothing),
        ("held skip", Step::Nothing),
        ("unselected", Step::Nothing),
        ("unselected held", Step::Nothing),
        ("undecided", undecided()),
        ("outside", Step::Nothing),
        ("deleting", Step::Report(Notice::Missed)),
        ("deleting unselected", Step::Nothing),
        ("deleting held", Step::Attempt),
        ("deleting held unselected", Step::Attempt),
        ("deleting held undecided", Step::Attempt),
        ("deleting held skip", let_go()),
        ("deleting held outside", Step::Nothing),
        ("deleting held outside skip", Step::Nothing),
    ];
    assert_steps(&rule(""), &table);
}

#[test]
fn on_unmatch_release() {
    let table = [
        ("held", Step::Nothing),
        ("held unselected", Step::Unprotect),
        ("held undecided", undecided()),
        ("held outside", Step::Nothing),
        ("held unselected deleting", Step::Attempt),
    ];
    assert_steps(&rule("onUnmatch: Release"), &table);
}

#[test]
fn add_false() {
    let table = [
        ("", Step::Nothing),
        ("held", Step::Nothing),
        ("undecided", Step::Nothing),
        ("deleting", Step::Nothing),
        ("deleting held", Step::Attempt),
        ("deleting held skip", let_go()),
        ("deleting held unselected", Step::Report(Notice::NotOurs)),
        ("deleting held unselected skip", Step::Report(Notice::NotOurs)),
        ("deleting held undecided", undecided()),
    ];
    assert_steps(&rule("finalizer: {add: false}"), &table);
}

#[test]
fn a_rule_without_a_plugin_releases_nothing_by_itself() {
    for (standing, when_new) in [(Standing::Lapsed, Step::Protect), (Standing::Refused, Step::Nothing)] {
        let table = [
            ("", when_new),
            ("held unselected", Step::Nothing),
            ("deleting held", Step::Attempt),
            ("deleting held skip", let_go()),
        ];
        assert_steps(&Rule { standing, ..rule("onUnmatch: Release") }, &table);
    }
}

#[test]
fn each_outcome_sets_the_next_step() {
    let (rule, object, now, seconds) = (rule(""), object("u", "deleting held"), Instant::now(), Duration::from_secs);
    let wait = |delay| Outcome::Wait { delay, reason: String::new() };
    let retry = |not_before| Outcome::Retry { not_before, reason: String::new() };
    for (outcome, state, earliest, latest) in [
        (wait(seconds(5)), State::Waiting, seconds(5), seconds(5)),
        (wait(Duration::ZERO), State::Waiting, Duration::from_millis(100), Duration::from_millis(100)),
        (wait(Duration::MAX), State::Waiting, seconds(3600), seconds(3600)),
        (retry(None), State::Retrying, seconds(1), seconds(2)),
        (retry(Some(Duration::ZERO)), State::Retrying, seconds(1), seconds(2)),
        (retry(Some(seconds(900))), State::Retrying, seconds(900), seconds(900)),
        (retry(Some(Duration::MAX)), State::Retrying, seconds(3600), seconds(3600)),
        (Outcome::Stalled { reason: String::new() }, State::Stalled, seconds(300), seconds(300)),
    ] {
        let mut history = History::new("u");
        assert_eq!(history.record(&outcome, RETRY, now, 7).unwrap().0, state);
        assert_eq!(
            next(&object, &rule, Some(&history), now + earliest - Duration::from_millis(1)),
            Step::Wait,
            "{outcome:?}"
        );
        assert_eq!(next(&object, &rule, Some(&history), now + latest), Step::Attempt, "{outcome:?}");
        assert_eq!(history.record(&DONE, RETRY, now, 7), None);
        assert_eq!(next(&object, &rule, Some(&history), now), Step::Release);
    }
}

#[test]
fn back_off_doubles_within_its_bounds_and_keeps_its_jitter() {
    for (failures, least, most) in [(0, 1, 2), (1, 2, 4), (4, 16, 32), (9, 150, 300), (u32::MAX, 150, 300)] {
        let delays: std::collections::BTreeSet<_> = (0..50).map(|seed| back_off(RETRY, failures, seed)).collect();
        assert!(
            delays.len() > 40 && delays.iter().all(|delay| (least..=most).contains(&delay.as_secs())),
            "{failures}: {delays:?}"
        );
    }
}

fn status(uid: &str) -> Value {
    json!({"version": 1, "uid": uid, "state": "releasing", "reason": "r", "attempts": u32::MAX, "since": "2020-01-01T00:00:00Z", "nextTry": "2020-01-01T00:00:00Z"})
}

#[test]
fn a_status_is_written_only_when_it_is_news() {
    let read = |changes: Value| -> Status {
        let mut status = status("u");
        json_patch::merge(&mut status, &changes);
        serde_json::from_value(status).unwrap()
    };
    for (state, changes, is_news) in [
        ("waiting", json!({}), false),
        ("waiting", json!({"attempts": 2, "nextTry": "2020-01-01T00:04:59Z"}), false),
        ("waiting", json!({"attempts": 2, "nextTry": "2020-01-01T00:05:00Z"}), true),
        ("waiting", json!({"reason": "other"}), true),
        ("waiting", json!({"checkpoint": "c"}), true),
        ("retrying", json!({"attempts": 2}), true),
    ] {
        let state = read(json!({"state": state})).state;
        assert_eq!(
            Status { state, ..read(changes.clone()) }.supersedes(&Status { state, ..read(json!({})) }),
            is_news,
            "{changes}"
        );
    }
}

/// A cluster with one name in it, and a host that does whatever the lifecycle says while anything
/// else may happen. It keeps its own record of what was cleaned, apart from the `History`.
struct Simulation {
    random: fastrand::Rng,
    rule: Rule,
    now: Instant,
    incarnation: u32,
    words: Vec<&'static str>,
    history: History,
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
        match self.random.u8(0..14) {
            0 => (self.incarnation, self.words) = (self.incarnation + 1, vec!["held"; self.random.usize(0..2)]),
            1 | 2 if !self.is("deleting") => self.toggle("deleting"),
            3 if self.random.bool() => self.toggle("skip"),
            4 => self.toggle("unselected"),
            5 => self.toggle("undecided"),
            6 if self.random.bool() => self.toggle("outside"),
            // A restart, with a status on the object that claims all it can.
            7 | 8 => {
                self.history = History::new(self.uid());
                self.history.restore(&serde_json::from_value(status(&self.uid())).unwrap());
            }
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
                self.history.record(&outcome, RETRY, self.now, 0);
            }
            // Writes fail half the time.
            Step::Protect | Step::Unprotect | Step::Release | Step::LetGo(_) if self.random.bool() => {
                self.toggle("held")
            }
            _ => {}
        }
        step
    }
}

/// Calls `check` with each step of many seeded runs, and with the words that held before it.
fn simulate(mut check: impl FnMut(&Simulation, &[&str], &Step) -> bool) {
    let rules = ["", "onUnmatch: Release", "finalizer: {add: false}"].map(rule);
    let mut kinds_of_step = std::collections::HashSet::new();
    for seed in 0..150 {
        let rule = rules[seed % rules.len()].clone();
        let random = fastrand::Rng::with_seed(seed as u64);
        let mut world = Simulation {
            random,
            rule,
            now: Instant::now(),
            incarnation: 0,
            words: vec![],
            history: History::new("0"),
            cleaned: vec![],
        };
        for _ in 0..100 {
            world.disturb();
            let before = world.words.clone();
            let step = world.step();
            assert!(check(&world, &before, &step), "seed {seed}: {step:?} for {before:?}");
            kinds_of_step.insert(std::mem::discriminant(&step));
        }
    }
    assert_eq!(kinds_of_step.len(), 8, "the runs must reach every kind of step");
}

#[test]
fn promise_1_the_finalizer_leaves_only_after_done_or_a_persons_word() {
    simulate(|world, before, step| match step {
        Step::Release => world.cleaned.contains(&world.uid()),
        Step::LetGo(_) => before.contains(&"skip") && before.contains(&"deleting"),
        Step::Unprotect => {
            let plainly_unmatched = before.contains(&"unselected") && !before.contains(&"undecided");
            world.rule.on_unmatch == OnUnmatch::Release && plainly_unmatched && !before.contains(&"deleting")
        }
        _ => true,
    });
}

#[test]
fn promise_3_cleanup_runs_for_the_right_deleting_object_and_for_no_other() {
    simulate(|world, before, step| {
        let has = |word| before.contains(&word);
        let matches = world.rule.adds_finalizer || !(has("unselected") || has("undecided"));
        let is_owed =
            has("deleting") && has("held") && !has("outside") && matches && world.history.uid() == world.uid();
        is_owed == matches!(step, Step::Attempt | Step::Wait | Step::Release | Step::LetGo(_))
    });
}
