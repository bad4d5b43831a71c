//! Against real Flink.

use epilogue_tests::{Fault, Host, until};
use serde_json::{Value, json};

use super::cluster::Job;
use super::{Example, FALL_BACK, FLINK_JOB, SESSION_JOB, Setup};

const STOPPING: &str = "with a savepoint, trigger id ";

async fn start(example: Example, job: &Job, edits: &[(&str, &str)]) -> (Setup, Host) {
    let setup = Setup::new(example).await;
    setup.write_rule(&job.flink_url(), &job.savepoint_url(), edits);
    let host = setup.scene.start().await;
    (setup, host)
}

fn trigger_id(status: &Value) -> String {
    status["reason"].as_str().unwrap().split_once(STOPPING).unwrap().1.to_owned()
}

async fn is_writing(job: &Job) {
    until("the savepoint is being written", async || (job.snapshots() > 0).then_some(())).await;
}

async fn released_with_its_only_savepoint(setup: &Setup, host: &Host, job: &Job) {
    let line = setup.released(host, "a", "is FINISHED; its savepoint is at ").await;
    assert_eq!(job.state().await, "FINISHED");
    assert!(line.contains(&job.only_savepoint().await), "{line}");
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_job_is_cancelled_and_its_neighbour_runs_on() {
    let (job, neighbour) = (Job::running().await, Job::running().await);
    let (setup, host) = start(FLINK_JOB, &job, &[]).await;
    setup.doom("a", &job.id).await;

    setup.released(&host, "a", &format!("job {} is CANCELED", job.id)).await;
    assert_eq!((job.state().await, job.snapshots()), (json!("CANCELED"), 0));
    assert_eq!(neighbour.state().await, "RUNNING");
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_job_is_stopped_and_the_note_says_where_its_savepoint_is() {
    let job = Job::running().await;
    let (setup, host) = start(SESSION_JOB, &job, &[]).await;
    setup.doom("a", &job.id).await;

    released_with_its_only_savepoint(&setup, &host, &job).await;
    let event = setup.scene.event("a", "CleanedUp").await;
    assert!(event["message"].as_str().unwrap().contains(&job.only_savepoint().await), "{event}");
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn flink_takes_the_format_and_drain_options() {
    let job = Job::running().await;
    let options = [("    savepoint:\n", "    savepoint:\n      format: NATIVE\n      drain: true\n")];
    let (setup, host) = start(SESSION_JOB, &job, &options).await;
    setup.doom("a", &job.id).await;

    released_with_its_only_savepoint(&setup, &host, &job).await;
    assert_eq!(job.call("GET", "/checkpoints", "").await.1["latest"]["savepoint"]["savepointFormat"], "NATIVE");
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_job_that_has_ended_or_that_flink_does_not_know_is_let_go() {
    let (failed, cancelled) = (Job::running().await, Job::running().await);
    failed.touch("crash");
    cancelled.call("PATCH", "", "").await;
    failed.reaches("FAILED").await;
    cancelled.reaches("CANCELED").await;
    let unknown = "ABCDEF0123456789ABCDEF0123456789";

    for (example, remark) in [(FLINK_JOB, ""), (SESSION_JOB, "; no final savepoint is on record")] {
        let (setup, host) = start(example, &failed, &[]).await;
        for (name, id, note) in [
            ("failed", failed.id.as_str(), "is FAILED".to_owned()),
            ("cancelled", &cancelled.id, "is CANCELED".to_owned()),
            ("unknown", unknown, format!("Flink does not know job {}", unknown.to_lowercase())),
        ] {
            setup.doom(name, id).await;
            setup.released(&host, name, &(note + remark)).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn the_404_for_a_wrong_path_does_not_mean_that_the_job_is_gone() {
    let job = Job::running().await;
    let setup = Setup::new(FLINK_JOB).await;
    setup.write_rule(&format!("{}/wrong", job.flink_url()), "", &[]);
    let host = setup.scene.start().await;
    setup.doom("a", &job.id).await;

    setup.held("a", "stalled", &format!("404: Unable to load requested file /wrong/jobs/{}", job.id)).await;
    assert_eq!(job.state().await, "RUNNING");
    setup.write_rule(&job.flink_url(), "", &[]);
    setup.released(&host, "a", "is CANCELED").await;
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_savepoint_with_no_directory_stalls_and_does_not_fall_back() {
    let job = Job::running().await;
    let no_directory = [FALL_BACK[0], FALL_BACK[1], ("      directory:", "      # directory:")];
    let (setup, _host) = start(SESSION_JOB, &job, &no_directory).await;
    setup.doom("a", &job.id).await;

    setup.held("a", "stalled", "execution.checkpointing.savepoint-dir").await;
    assert_eq!(job.state().await, "RUNNING");
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_host_killed_before_it_could_store_anything_takes_no_second_savepoint() {
    let job = Job::running().await;
    job.touch("hold");
    let (setup, host) = start(SESSION_JOB, &job, &[]).await;
    setup.scene.proxy.inject(|request| request.body.contains("status.epilogue.dev").then_some(Fault::Refuse(503)));
    setup.doom("a", &job.id).await;
    is_writing(&job).await;
    drop(host);
    assert_eq!(setup.scene.get("a").await["metadata"]["annotations"], Value::Null);

    setup.scene.proxy.heal();
    let host = setup.scene.start().await;
    let trigger = trigger_id(&setup.held("a", "waiting", STOPPING).await);
    job.remove("hold");
    released_with_its_only_savepoint(&setup, &host, &job).await;
    let (_, result) = job.call("GET", &format!("/savepoints/{trigger}"), "").await;
    assert_eq!(result["operation"]["location"], job.only_savepoint().await, "the second host followed the first stop");
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_failed_savepoint_gets_a_new_trigger_id_which_a_new_host_finds_whatever_the_checkpoint_says() {
    let job = Job::running().await;
    job.touch("savepoints");
    job.touch("hold");
    let (setup, host) = start(SESSION_JOB, &job, &[]).await;
    setup.doom("a", &job.id).await;
    let failed = trigger_id(&setup.held("a", "waiting", STOPPING).await);
    let status = setup.held("a", "retrying", "failed: ").await;
    assert!(status["reason"].as_str().unwrap().contains("IO-problem"), "{status}");

    job.remove("savepoints");
    is_writing(&job).await;
    let writing = trigger_id(&setup.held("a", "waiting", STOPPING).await);
    assert_ne!(writing, failed);
    drop(host);

    // The first id now looks unused, and the checkpoint asks for a cancel.
    job.forgets(&failed).await;
    setup.forge_checkpoint("a", json!({"job": job.id, "pending": 0, "failures": 99, "location": "file:/forged"})).await;
    setup.write_rule(&job.flink_url(), &job.savepoint_url(), &FALL_BACK);
    let host = setup.scene.start().await;
    assert_eq!(trigger_id(&setup.held("a", "waiting", STOPPING).await), writing);
    job.remove("hold");
    released_with_its_only_savepoint(&setup, &host, &job).await;
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_host_that_returns_after_the_result_has_expired_still_reports_the_savepoint() {
    let job = Job::running().await;
    job.touch("hold");
    let (setup, host) = start(SESSION_JOB, &job, &[]).await;
    setup.doom("a", &job.id).await;
    let trigger = trigger_id(&setup.held("a", "waiting", STOPPING).await);
    drop(host);

    job.remove("hold");
    job.forgets(&trigger).await;
    setup.forge_checkpoint("a", json!({"job": job.id, "failures": 0, "location": "file:/forged"})).await;
    let host = setup.scene.start().await;
    released_with_its_only_savepoint(&setup, &host, &job).await;
}

#[tokio::test]
#[ignore = "needs Flink: make test-flink"]
async fn a_job_in_a_restart_loop_is_cancelled_only_if_the_rule_says_so() {
    let job = Job::restarting().await;
    let (setup, host) = start(SESSION_JOB, &job, &FALL_BACK[1..]).await;
    setup.doom("a", &job.id).await;
    setup.held("a", "retrying", "2 savepoints failed: ").await;
    setup.held("a", "waiting", STOPPING).await;
    assert_eq!(job.state().await, "RESTARTING");

    setup.write_rule(&job.flink_url(), &job.savepoint_url(), &FALL_BACK);
    setup.released(&host, "a", "is CANCELED; no final savepoint is on record").await;
    assert_eq!(job.state().await, "CANCELED");
}
