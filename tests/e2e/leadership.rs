//! `--leader-elect`.

use epilogue_tests::{Fault, Gate, Host, Proxy, Reply, Scene, until};
use rustix::process::Signal;
use serde_json::{Value, json};

async fn two_replicas(scene: &Scene) -> [(Host, Proxy); 2] {
    let leader = scene.replica().await;
    leader.0.logs("leading").await;
    leader.0.ready().await;
    let standby = scene.replica().await;
    standby.0.ready().await;
    [leader, standby]
}

fn lease_path(scene: &Scene) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/epilogue-leader", scene.host_namespace)
}

/// Two calls, of which the first hangs until the gate opens. Only the first host to ask is kept waiting.
fn two_steps(scene: &Scene, gate: &Gate) {
    let step = |path| json!({"method": "DELETE", "url": scene.url(path)});
    scene.write_rule("main", json!({"config": [step("/first"), step("/second")], "limits": {"timeout": "1h"}}));
    scene.backend.in_turn([Reply::status(204).behind(gate), Reply::status(503)]);
}

fn second_steps(scene: &Scene) -> usize {
    scene.backend.lines().iter().filter(|line| line.ends_with("/second")).count()
}

#[tokio::test]
async fn a_standby_is_ready_touches_nothing_and_takes_over_on_sigterm_without_waiting_for_expiry() {
    let scene = Scene::new().await;
    scene.backend.in_turn([Reply::status(204).behind(&Gate::default()), Reply::status(204)]);
    scene.write_rule("main", json!({"limits": {"timeout": "1h"}}));
    let [(mut leader, traffic), (standby, quiet)] = two_replicas(&scene).await;
    scene.doomed("a").await;
    scene.backend.in_flight(1).await;
    standby.logs("loaded the plugin directory").await;
    assert_eq!(
        [leader.metric("epilogue_leader").await, standby.metric("epilogue_leader").await],
        [Some(1.0), Some(0.0)]
    );
    assert!(quiet.received().iter().all(|request| request.method == "GET" && !request.path.ends_with("/a")));

    leader.terminate();
    assert!(leader.exit().await.success());
    let last: Value = traffic.received().iter().rfind(|request| request.method == "PUT").unwrap().json();
    assert_eq!((&last["kind"], &last["spec"]["holderIdentity"]), (&json!("Lease"), &Value::Null));
    scene.gone("a").await;
    let lease = scene.api.get(&lease_path(&scene)).await.unwrap();
    assert_eq!((&lease["spec"]["leaseTransitions"], &lease["spec"]["leaseDurationSeconds"]), (&json!(1), &json!(15)));
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_the_standby_starts_and_can_lead_again() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    two_steps(&scene, &gate);
    let [(leader, network), (standby, _)] = two_replicas(&scene).await;
    scene.doomed("a").await;
    scene.backend.in_flight(1).await;

    let never = Gate::default();
    network.inject(move |_| Some(Fault::Delay(never.clone())));
    network.mute();
    standby.logs("leading").await;
    assert_eq!(leader.lines("all work has stopped").len(), 1);
    gate.open();
    scene.held("a", "retrying", "503").await;
    assert_eq!(second_steps(&scene), 0);

    network.heal();
    leader.logs("standing by").await;
    scene.backend.always(Reply::status(204));
    standby.terminate();
    leader.logs_times(2, "leading").await;
    scene.gone("a").await;
}

#[tokio::test]
async fn a_leader_that_is_stopped_and_continued_makes_no_new_call_or_patch() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    two_steps(&scene, &gate);
    let [(leader, traffic), (standby, _)] = two_replicas(&scene).await;
    scene.doomed("a").await;
    scene.backend.in_flight(1).await;

    // It wakes with a reply to act on, and a new object to protect.
    leader.stop().await;
    gate.open();
    standby.logs("leading").await;
    scene.protected("b", json!({})).await;
    traffic.clear();
    leader.signal(Signal::CONT);
    leader.logs("standing by").await;
    let writes: Vec<_> = traffic
        .received()
        .into_iter()
        .filter(|request| request.method != "GET" && !request.path.contains(&scene.host_namespace))
        .collect();
    assert_eq!(
        (second_steps(&scene), writes.iter().map(|request| request.line()).collect()),
        (0, Vec::<String>::new())
    );
}

#[tokio::test]
async fn deleting_the_lease_makes_no_second_leader() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let [(leader, _), (standby, _)] = two_replicas(&scene).await;
    let holder = scene.api.get(&lease_path(&scene)).await.unwrap()["spec"]["holderIdentity"].clone();
    scene.api.call("DELETE", &lease_path(&scene), None).await.unwrap();
    let lease = until("the lease is back", async || scene.api.get(&lease_path(&scene)).await).await;
    assert_eq!(lease["spec"]["holderIdentity"], holder);
    assert_eq!((leader.lines("has stopped").len(), standby.lines("leading").len()), (0, 0));
}

#[tokio::test]
async fn a_standby_that_was_running_obeys_a_release() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let [(leader, _), (standby, _)] = two_replicas(&scene).await;
    scene.protected("a", json!({})).await;
    scene.epilogue("release --all --yes").await.says(0, &["Released 1 object"]);
    leader.terminate();
    standby.logs("listed").await;
    scene.create("old", json!({"metadata": {"finalizers": ["epilogue.dev/main"]}})).await;
    scene.delete("old").await;
    scene.gone("old").await;
    scene.has_finalizers("a", &[]).await;
    scene.epilogue("status").await.says(0, &["http-call halted", "can go without cleanup"]);
}
