//! A pod that does not start. The tests play the scheduler's and the kubelet's parts.

use epilogue_tests::{Kind, POD};
use serde_json::json;

use super::Shop;

const EVENT: Kind = Kind { api_version: "v1", kind: "Event", plural: "events", namespaced: true };

/// Returns the pod's name.
async fn with_pending_pod(shop: &Shop) -> String {
    let job = shop.delete_claim().await;
    let job = job["metadata"]["name"].as_str().unwrap();
    let metadata = json!({"namespace": shop.jobs, "labels": {"job-name": job}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "purge", "image": "nope"}]}});
    let name = format!("{job}-x7k2p");
    shop.scene.create_other(POD, &name, pod).await;
    shop.set_status(&shop.job_path(), json!({"active": 1, "ready": 0})).await;
    shop.held("waiting", "is running").await;
    name
}

#[tokio::test]
async fn the_reason_says_why_the_pod_does_not_start() {
    let shop = Shop::open().await;
    let path = format!("{}/{}", POD.path(&shop.jobs), with_pending_pod(&shop).await);
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    shop.set_status(&path, json!({"conditions": [unschedulable]})).await;
    shop.held("stalled", "cannot be scheduled: Unschedulable: 0/3 nodes").await;
    let state = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    shop.set_status(&path, json!({"conditions": [], "containerStatuses": [{"name": "purge", "state": state}]})).await;
    shop.held("stalled", "cannot pull its image: ImagePullBackOff: no such image").await;
    shop.scene.epilogue("status").await.says(1, &["cannot start"]);
    shop.set_status(&path, json!({"phase": "Running", "containerStatuses": []})).await;
    shop.held("waiting", "is running").await;
}

#[tokio::test]
async fn without_a_grant_for_pods_the_last_event_says_it() {
    let shop = Shop::open().await;
    shop.edit(|spec| spec["allow"]["kubernetes"][1]["resources"] = json!(["events"]));
    let pod = with_pending_pod(&shop).await;
    for (second, (reason, message, state, text)) in [
        ("FailedScheduling", "0/3 nodes", "stalled", "cannot be scheduled"),
        ("Failed", "Failed to pull image \"nope\"", "stalled", "cannot pull its image"),
        ("Started", "Started container", "waiting", "is running"),
    ]
    .into_iter()
    .enumerate()
    {
        let event = json!({
            "metadata": {"namespace": shop.jobs},
            "involvedObject": {"kind": "Pod", "namespace": shop.jobs, "name": pod},
            "reason": reason, "message": message, "lastTimestamp": format!("2026-01-01T00:00:0{second}Z"),
        });
        shop.scene.create_other(EVENT, &format!("e{second}"), event).await;
        shop.held(state, text).await;
    }
}
