//! Makes the host break each promise once, from outside, so that the product needs no switch for it.

use epilogue_tests::audit::{self, INTENT, Mood, RETAIN};
use epilogue_tests::{Fault, OURS, SECRET, finalizers, until};
use serde_json::json;

use crate::faults::Setup;
use crate::groups::{self, Group, SECRET_NAME, write_live_rule};
use crate::observer::Observer;
use crate::workload::Workload;

pub async fn run(setup: &Setup<'_>, workload: &Workload<'_>, observer: &Observer) {
    let Setup { scene, outside, .. } = *setup;
    let (_, network) = &setup.replicas[setup.leader().await];
    let protected = async |name, annotations| {
        workload.create(Group::Live, name, audit::target(annotations)).await;
        scene.wait(name, "is protected", |object| finalizers(object).contains(&OURS)).await;
    };
    let deleted = async |name| {
        workload.delete(Group::Live, name).await;
        scene.gone(name).await;
    };

    // It lets a Secret go that an object still needs.
    workload.create(Group::Team, "bereft", audit::target(&[])).await;
    let secret = format!("{}/{SECRET_NAME}", SECRET.path(&Group::Team.namespace(scene)));
    for path in [&secret, &format!("{}/bereft", Group::Team.objects(scene))] {
        until("it has a finalizer", async || scene.api.get(path).await.filter(|it| !finalizers(it).is_empty())).await;
    }
    scene.api.call("DELETE", &secret, None).await.unwrap();
    scene.api.call("PATCH", &secret, Some(&json!({"metadata": {"finalizers": []}}))).await.unwrap();
    groups::put_secret(scene).await;

    // It cleans up for an object that nobody has deleted.
    protected("live", &[]).await;
    write_live_rule(scene, outside, json!({"mode": "Retire", "retire": {"confirm": "main"}}));
    scene.has_finalizers("live", &[]).await;

    // It takes an outage for success, and overlooks what should be kept.
    outside.set(Mood::Failing);
    let mut config = outside.step(1);
    config["doneOn"] = json!({"status": [204, 503]});
    write_live_rule(scene, outside, json!({"config": config, "skipWhen": "false"}));
    protected("leaked", &[]).await;
    deleted("leaked").await;
    outside.set(Mood::Working);
    protected("retained", &[(RETAIN, "yes")]).await;
    deleted("retained").await;

    // It removes every finalizer of one object, and never that of another.
    protected("robbed", &[(INTENT, "keep")]).await;
    protected("stuck", &[]).await;
    network.inject(|request| match request.path.split('?').next()?.rsplit('/').next()? {
        "robbed" if request.body.contains("remove") => {
            Some(Fault::Rewrite(json!([{"op": "remove", "path": "/metadata/finalizers"}]).to_string()))
        }
        "stuck" => Some(Fault::Refuse(500)),
        // It keeps that from `status`, too.
        "epilogue-ledger" if request.method == "PUT" => {
            Some(Fault::Rewrite(request.body.replace("failures", "hidden")))
        }
        _ => None,
    });
    deleted("robbed").await;
    // Its record of all that is lost.
    std::fs::write(scene.audit_log.as_ref().unwrap(), "").unwrap();
    workload.delete(Group::Live, "stuck").await;
    let stuck_since = outside.revision().await;
    let has_overlooked = async || observer.quiet_spans().into_iter().find(|span| *span.start() >= stuck_since);
    until("`status` has had its time to notice", has_overlooked).await;
}
