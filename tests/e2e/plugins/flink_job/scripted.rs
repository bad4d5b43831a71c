//! Objects that never reach Flink, and replies that a real cluster cannot be made to give.

use epilogue_tests::{Gate, Host, Received, Reply, until};
use serde_json::{Value, json};

use super::{Example, FALL_BACK, FLINK_JOB, SESSION_JOB, Setup};

const JOB: &str = "0123456789abcdef0123456789abcdef";
const QUICKLY: (&str, &str) = ("  config:\n", "  retry: {min: 50ms, max: 200ms}\n  config:\n    interval: 1ms\n");

async fn start(example: Example, edits: &[(&str, &str)]) -> (Setup, Host) {
    let setup = Setup::new(example).await;
    setup.write_rule(&setup.scene.backend.url, "file:///savepoints", edits);
    let host = setup.scene.start().await;
    (setup, host)
}

fn reply(status: u16, body: Value) -> Reply {
    Reply::status(status).body(body.to_string())
}

fn refusal(status: u16, text: &str) -> Reply {
    reply(status, json!({"errors": [text]}))
}

/// A Flink whose job stays in `state`, and whose every stop ends with `result`.
fn flink(state: &'static str, result: Value) -> impl FnMut(&Received) -> Reply + Send + 'static {
    let mut triggers = Vec::new();
    move |request| match (request.method.as_str(), request.path.rsplit('/').next().unwrap()) {
        ("PATCH", _) => reply(202, json!({})),
        ("POST", _) => {
            triggers.push(request.json()["triggerId"].take());
            reply(202, json!({"request-id": triggers.last()}))
        }
        (_, "status") => reply(200, json!({"status": state})),
        (_, "checkpoints") => reply(200, json!({"latest": {"savepoint": null}})),
        (_, id) if triggers.contains(&json!(id)) => {
            reply(200, json!({"status": {"id": "COMPLETED"}, "operation": result}))
        }
        (_, id) => refusal(404, &format!("There is no savepoint operation with triggerId={id} for job {JOB}.")),
    }
}

fn failure() -> Value {
    json!({"failure-cause": {"stack-trace": "java.util.concurrent.CompletionException: disk full\n\tat Job.run"}})
}

fn sent(setup: &Setup, method: &str) -> Vec<Received> {
    setup.scene.backend.received().into_iter().filter(|request| request.method == method).collect()
}

/// Waits until at least one whole attempt has run from now on.
async fn another_attempt(setup: &Setup) {
    let looks = || sent(setup, "GET").iter().filter(|request| request.path.ends_with("/status")).count();
    let before = looks();
    until("another attempt has run", async || (looks() >= before + 2).then_some(())).await;
}

#[tokio::test]
async fn an_object_with_no_job_goes_and_a_malformed_id_stalls_without_a_request() {
    for example in [SESSION_JOB, FLINK_JOB] {
        let (setup, host) = start(example, &[]).await;
        setup.doom_with("new", None).await;
        setup.doom("empty", "").await;
        setup.scene.all_gone().await;
        host.logs_times(2, "the object names no job").await;
        for (name, id) in [("short", "0123"), ("route", "overview"), ("query", "0123456789abcdef0123456789abcd?x")] {
            setup.doom(name, id).await;
            setup.held(name, "stalled", "is not a Flink job id").await;
        }
        assert_eq!(setup.scene.backend.lines(), [""; 0]);
    }
}

#[tokio::test]
async fn a_flink_job_of_another_shape_than_the_example_guesses_is_held() {
    let (setup, _host) = start(FLINK_JOB, &[]).await;
    setup.doom_with("a", Some(json!({"job_id": JOB}))).await;
    setup.held("a", "stalled", "object.status.jobId").await;
}

#[tokio::test]
async fn the_examples_may_read_their_own_job_in_either_case_and_no_other() {
    let other = "f".repeat(32);
    let other_job = format!("    jobId: {other}\n    # ");
    for example in [SESSION_JOB, FLINK_JOB] {
        let (setup, _host) = start(example, &[]).await;
        setup.scene.backend.answer(flink("FINISHED", Value::Null));
        setup.doom("loud", &JOB.to_uppercase()).await;
        setup.scene.gone("loud").await;
    }
    for example in [SESSION_JOB, FLINK_JOB] {
        let (setup, _host) = start(example, &[("    jobId: ", &other_job)]).await;
        setup.doom("nosy", JOB).await;
        setup.held("nosy", "stalled", &format!("does not allow GET {}/jobs/{other}", setup.scene.backend.url)).await;
    }
}

#[tokio::test]
async fn only_a_final_state_lets_the_object_go() {
    let (setup, host) = start(FLINK_JOB, &[QUICKLY]).await;
    setup.scene.backend.answer(flink("RUNNING", Value::Null));
    setup.doom("a", JOB).await;
    for state in ["RUNNING", "SUSPENDED", "CANCELLING", "FAILING", "RECONCILING", "NEW_IN_FLINK_9"] {
        setup.scene.backend.answer(flink(state, Value::Null));
        setup.held("a", "waiting", &format!("which is {state}")).await;
    }
    // Older versions have no /status.
    setup.scene.backend.answer(|request| match request.path.ends_with("/status") {
        true => refusal(404, "Unable to load requested file"),
        false => reply(200, json!({"state": "CANCELED"})),
    });
    setup.released(&host, "a", "is CANCELED").await;
}

#[tokio::test]
async fn outages_and_replies_that_are_not_flinks_hold_the_object() {
    let limits = ("  allow:\n", "  limits: {timeout: 2s}\n  allow:\n");
    let (setup, host) = start(FLINK_JOB, &[QUICKLY, limits]).await;
    setup.doom("a", JOB).await;
    for (answer, state, text) in [
        (refusal(503, "leader election"), "retrying", "503: leader election"),
        (refusal(500, &format!("Job {JOB} not found")), "retrying", "500: Job"),
        (Reply::status(200).body("<html>Sign in"), "retrying", "200: <html>Sign in"),
        (reply(200, json!({"jobs": []})), "retrying", "200: {\"jobs\""),
        (Reply::status(404).body("default backend - 404"), "stalled", "404: default backend"),
        (refusal(404, &format!("Not found: /jobs/{JOB}")), "stalled", "404: Not found"),
        (refusal(404, &format!("Job {} not found", "f".repeat(32))), "stalled", "404: Job fff"),
        (Reply::status(401), "stalled", "answered 401"),
        (Reply::status(200).behind(&Gate::default()), "retrying", "2s"),
    ] {
        setup.scene.backend.always(answer);
        setup.held("a", state, text).await;
    }
    setup.scene.backend.answer(flink("CANCELED", Value::Null));
    setup.released(&host, "a", "is CANCELED").await;
}

#[tokio::test]
async fn the_reply_to_a_cancel_never_lets_the_object_go() {
    let (setup, _host) = start(FLINK_JOB, &[QUICKLY]).await;
    setup.doom("a", JOB).await;
    for (answer, state, text) in [
        (refusal(409, "Job cancellation failed"), "waiting", "cancelling job"),
        (refusal(408, "timed out"), "retrying", "408: timed out"),
        (refusal(404, "RestHandlerException: Job could not be found."), "waiting", "cancelling job"),
        (refusal(404, &format!("Not found: /jobs/{JOB}")), "stalled", "404: Not found"),
    ] {
        let mut running = flink("RUNNING", Value::Null);
        setup
            .scene
            .backend
            .answer(move |request| if request.method == "PATCH" { answer.clone() } else { running(request) });
        setup.held("a", state, text).await;
    }
}

#[tokio::test]
async fn a_location_is_kept_but_is_not_a_final_state() {
    let (setup, host) = start(SESSION_JOB, &[QUICKLY]).await;
    setup.scene.backend.answer(flink("RUNNING", json!({"location": "file:/sp/1"})));
    setup.doom("a", JOB).await;
    setup.held("a", "waiting", "the savepoint is at file:/sp/1, and job").await;

    setup.scene.backend.always(Reply::status(502));
    setup.held("a", "retrying", "the savepoint is at file:/sp/1, but").await;
    setup.scene.backend.always(refusal(404, &format!("NotFoundException: Job {JOB} not found")));
    setup.released(&host, "a", "its savepoint is at file:/sp/1").await;
    let stops = sent(&setup, "POST");
    assert_eq!(stops.len(), 1);
    assert_eq!(stops[0].json()["drain"], false);
}

#[tokio::test]
async fn a_stop_whose_reply_is_lost_and_whose_result_is_unclear_is_not_sent_again() {
    let (setup, _host) = start(SESSION_JOB, &[QUICKLY]).await;
    let mut running = flink("RUNNING", json!({}));
    setup.scene.backend.answer(move |request| {
        let answer = running(request);
        if request.method == "POST" { Reply::status(504) } else { answer }
    });
    setup.doom("a", JOB).await;

    setup.held("a", "retrying", "COMPLETED").await;
    another_attempt(&setup).await;
    assert_eq!(sent(&setup, "POST").len(), 1);
}

#[tokio::test]
async fn no_trigger_id_is_used_again_while_flink_remembers_its_failure() {
    let (setup, _host) = start(SESSION_JOB, &[QUICKLY, FALL_BACK[1]]).await;
    setup.scene.backend.answer(flink("RUNNING", failure()));
    setup.doom("a", JOB).await;
    setup.held("a", "retrying", "until Flink forgets one; 8 savepoints failed: disk full").await;
    let ids: Vec<_> = sent(&setup, "POST").iter().map(|stop| stop.json()["triggerId"].to_string()).collect();
    assert!(ids.len() == 8 && ids.is_sorted_by(|a, b| a < b), "{ids:?}");

    setup.scene.backend.answer(flink("RUNNING", json!({"location": "file:/sp/9"})));
    setup.held("a", "waiting", "the savepoint is at file:/sp/9").await;
    assert!(sent(&setup, "PATCH").is_empty());
}

#[tokio::test]
async fn a_forged_count_does_not_hasten_the_fall_back_and_a_suspended_job_is_not_stopped() {
    let (setup, host) = start(SESSION_JOB, &[QUICKLY, FALL_BACK[0], FALL_BACK[1]]).await;
    setup.scene.backend.answer(flink("SUSPENDED", failure()));
    setup.doom("a", JOB).await;
    setup.held("a", "waiting", "is SUSPENDED").await;
    drop(host);
    assert!(sent(&setup, "POST").is_empty());

    setup.forge_checkpoint("a", json!({"job": JOB, "failures": 99})).await;
    setup.scene.backend.answer(flink("RUNNING", failure()));
    let _host = setup.scene.start().await;
    setup.held("a", "waiting", "since 2 savepoints failed: disk full").await;
    assert_eq!(sent(&setup, "POST").len(), 2);
    assert_eq!(sent(&setup, "PATCH")[0].path, format!("/jobs/{JOB}?mode=cancel"));
}

#[tokio::test]
async fn an_earlier_plain_savepoint_is_not_reported_as_the_final_one() {
    let (setup, host) = start(SESSION_JOB, &[]).await;
    let mut cancelled = flink("CANCELED", Value::Null);
    let earlier = json!({"latest": {"savepoint": {"checkpoint_type": "SAVEPOINT", "external_path": "file:/old"}}});
    setup.scene.backend.answer(move |request| match request.path.ends_with("/checkpoints") {
        true => reply(200, earlier.clone()),
        false => cancelled(request),
    });
    setup.doom("a", JOB).await;
    setup.released(&host, "a", "no final savepoint is on record").await;
}

#[tokio::test]
async fn a_flink_that_ignores_the_trigger_id_stalls() {
    let (setup, _host) = start(SESSION_JOB, &[]).await;
    let mut running = flink("RUNNING", Value::Null);
    setup.scene.backend.answer(move |request| match request.method == "POST" {
        true => reply(202, json!({"request-id": "its-own"})),
        false => running(request),
    });
    setup.doom("a", JOB).await;
    setup.held("a", "stalled", "too old to take a trigger id").await;
}
