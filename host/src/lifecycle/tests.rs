use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::outcome::Outcome;
use crate::rule::{Retry, for_test};

pub const OURS: &str = "epilogue.dev/test";
pub const RETRY: Retry = Retry { min: Duration::from_secs(1), max: Duration::from_secs(300) };
pub const DONE: Outcome = Outcome::Done { note: None };

pub fn rule(extra: &str) -> Rule {
    for_test(&format!(
        "{{plugin: p, match: [{{apiVersion: v1, kind: Pod, namespaces: [in], when: object.spec.on}}], {extra}}}"
    ))
}

/// An object from words: `deleting`, `held`, `former`, `first`, `skip`, `unselected`, `undecided` and `outside`.
pub fn object(uid: &str, words: &str) -> Object {
    let is = |word| words.split(' ').any(|given| given == word);
    let entries =
        [("example.com/other", true), (OURS, is("held")), ("Former", is("former")), ("x.io/first", is("first"))];
    let finalizers: Vec<_> = entries.iter().filter(|(_, is_there)| *is_there).map(|(name, _)| name).collect();
    Object::new(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "uid": uid,
            "namespace": if is("outside") { "out" } else { "in" },
            "deletionTimestamp": is("deleting").then_some("2999-01-01T00:00:00Z"),
            "finalizers": finalizers,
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
    Step::LetGo(LetGoReason::Skip("why".to_owned()))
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
fn former_names_are_honoured_and_swapped() {
    let table = [
        ("former", Step::Protect),
        ("former unselected", Step::Protect),
        ("former held", Step::DropFormer),
        ("former outside", Step::Nothing),
        ("former deleting", Step::Attempt),
    ];
    assert_steps(&rule("finalizer: {formerNames: [Former]}"), &table);
    let table = [("former", Step::Nothing), ("former held", Step::Nothing), ("former deleting", Step::Attempt)];
    assert_steps(&rule("finalizer: {add: false, formerNames: [Former]}"), &table);
}

#[test]
fn modes() {
    let paused = || Step::Hold(Hold::Paused);
    let table = [("", Step::Protect), ("deleting held", paused()), ("deleting held skip", let_go())];
    assert_steps(&rule("mode: Paused"), &table);
    let table = [
        ("", Step::Nothing),
        ("deleting", Step::Nothing),
        ("held", Step::Unprotect),
        ("held undecided", Step::Unprotect),
        ("held outside", Step::Nothing),
        ("deleting held", Step::LetGo(LetGoReason::Mode)),
    ];
    assert_steps(&rule("mode: Release"), &table);
    let table = [
        ("", Step::Nothing),
        ("held", Step::Attempt),
        ("held unselected", Step::Attempt),
        ("held skip", let_go()),
        ("held outside", Step::Nothing),
        ("deleting held", Step::Attempt),
    ];
    assert_steps(&rule("mode: Retire, retire: {confirm: test}"), &table);
    for (mode, step) in [("Release", Step::Unprotect), ("Retire", Step::Attempt)] {
        let theirs = rule(&format!("mode: {mode}, retire: {{confirm: test}}, finalizer: {{add: false}}"));
        assert_steps(&theirs, &[("held", step), ("held unselected", Step::Nothing), ("held undecided", undecided())]);
    }
}

#[test]
fn precedence() {
    let after = || Step::Hold(Hold::After { finalizer: "x.io/first".to_owned(), rule: None });
    let guarded = |mode: &str| {
        rule(&format!(
            "mode: {mode}, retire: {{confirm: test, after: [b]}}, after: [{{finalizer: x.io/first}}], brake: {{max: 1, per: 1m}}"
        ))
    };
    let table = [("deleting held first skip", let_go()), ("deleting held first", Step::Hold(Hold::Paused))];
    assert_steps(&guarded("Paused"), &table);
    assert_steps(&guarded("Release"), &[("deleting held first", Step::LetGo(LetGoReason::Mode))]);
    let table = [("deleting held first", after()), ("deleting held", Step::Ask(Gate::Brake))];
    assert_steps(&guarded("Active"), &table);

    let mut retiring = guarded("Retire");
    assert_steps(&retiring, &table);
    assert_steps(&retiring, &[("held first", Step::Ask(Gate::RetireAfter))]);
    retiring.after[0].is_retiring = true;
    assert_steps(&retiring, &[("held first", after())]);
}

#[test]
fn a_deadline_releases_only_what_this_host_has_tried() {
    let (object, now, hour) = (object("u", "deleting held"), Instant::now(), Duration::from_secs(3600));
    let (holding, releasing) = (rule("deadline: {after: 1h}"), rule("deadline: {after: 1h, then: Release}"));
    let failed = Outcome::Stalled { reason: String::new() };
    let mut history = History::new("u");
    assert_eq!(next(&object, &releasing, Some(&history), now + 2 * hour), Step::Attempt);
    history.note_try(now);
    history.record(&failed, Cause::Deleted, RETRY, now, 0);
    assert_eq!(next(&object, &releasing, Some(&history), now + hour / 2), Step::Attempt);
    assert_eq!(next(&object, &releasing, Some(&history), now + hour), Step::LetGo(LetGoReason::Deadline(hour)));
    assert_eq!(next(&object, &holding, Some(&history), now + hour), Step::Attempt);
    let lapsed = Rule { standing: Standing::Lapsed, ..releasing.clone() };
    assert_eq!(next(&object, &lapsed, Some(&history), now + hour), Step::Attempt);

    let mut restored = History::new("u");
    restored.restore(&serde_json::from_value(status("u")).unwrap(), now, jiff::Timestamp::now());
    assert_eq!(next(&object, &releasing, Some(&restored), now), Step::Attempt);
    restored.note_try(now);
    assert_eq!(next(&object, &releasing, Some(&restored), now), Step::LetGo(LetGoReason::Deadline(hour)));

    let mut paused: Status = serde_json::from_value(status("u")).unwrap();
    (paused.state, paused.reason_since) = (State::Paused, paused.first_try.map(|time| time + hour / 2));
    restored.restore(&paused, now, jiff::Timestamp::now());
    assert_eq!(next(&object, &releasing, Some(&restored), now), Step::Attempt);
    assert_eq!(next(&object, &releasing, Some(&restored), now + hour / 2), Step::LetGo(LetGoReason::Deadline(hour)));
}

#[test]
fn a_stand_in_speaks_only_where_no_rule_does() {
    let orphan_rule = crate::rule::orphan_rules(rule("").claims(), &Default::default()).unwrap().remove(0);
    let orphaned = || Step::Report(Notice::Orphaned);
    let table = [
        ("", Step::Nothing),
        ("deleting", Step::Nothing),
        ("held", orphaned()),
        ("held outside", Step::Nothing),
        ("deleting held", Step::Hold(Hold::Orphaned)),
        ("deleting held skip", let_go()),
    ];
    assert_steps(&orphan_rule, &table);
    for (beside, words, step) in [
        (rule("finalizer: {name: x.io/new, formerNames: [epilogue.dev/test]}"), "deleting held", Step::Nothing),
        (rule("finalizer: {name: x.io/first}"), "deleting held first", orphaned()),
        (rule("finalizer: {name: x.io/first}"), "deleting held", Step::Hold(Hold::Orphaned)),
    ] {
        assert_eq!(steps(&object("u", words), &[&orphan_rule, &beside], Instant::now())[0], step, "{words}");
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
        assert_eq!(history.record(&outcome, Cause::Deleted, RETRY, now, 7).unwrap().0, state);
        assert_eq!(
            next(&object, &rule, Some(&history), now + earliest - Duration::from_millis(1)),
            Step::Wait,
            "{outcome:?}"
        );
        assert_eq!(next(&object, &rule, Some(&history), now + latest), Step::Attempt, "{outcome:?}");
        assert_eq!(history.record(&DONE, Cause::Deleted, RETRY, now, 7), None);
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

pub fn status(uid: &str) -> Value {
    json!({"version": 1, "uid": uid, "state": "releasing", "reason": "r", "attempts": u32::MAX, "firstTry": "2020-01-01T00:00:00Z", "since": "2020-01-01T00:00:00Z", "nextTry": "2020-01-01T00:00:00Z"})
}

#[test]
fn every_released_status_opens_whole() {
    let released: Vec<Value> = serde_json::from_str(include_str!("../../../tests/fixtures/status-v1.json")).unwrap();
    for stored in released {
        let object = Object::new(
            json!({"metadata": {"uid": "u", "annotations": {"status.epilogue.dev/test": stored.to_string()}}}),
        );
        assert_eq!(serde_json::to_value(Status::read(&object, &rule(""))).unwrap(), stored);
    }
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
