//! Makes the host break each promise once, from outside, so that the product needs no switch for it.

use epilogue_tests::{Fault, OURS, finalizers};
use serde_json::json;

use crate::faults::Setup;
use crate::observer::NOTICE;
use crate::outside::Mood;
use crate::workload::Workload;
use crate::write_rule;

pub async fn run(setup: &Setup<'_>, workload: &Workload<'_>) {
    let Setup { scene, outside, .. } = *setup;
    let (_, network) = &setup.replicas[setup.leader().await];
    let protected = async |name, is_held| {
        workload.create(name, true, is_held).await;
        scene.wait(name, "is protected", |object| finalizers(object).contains(&OURS)).await;
    };

    // It cleans up for an object that nobody has deleted.
    protected("live", false).await;
    write_rule(scene, outside, json!({"mode": "Retire", "retire": {"confirm": "main"}}));
    scene.has_finalizers("live", &[]).await;

    // It takes an outage for success.
    outside.set(Mood::Failing);
    let url = format!("{}/{{{{ object.metadata.uid }}}}", outside.url);
    write_rule(scene, outside, json!({"config": {"method": "DELETE", "url": url, "doneOn": {"status": [204, 503]}}}));
    protected("leaked", false).await;
    workload.delete("leaked").await;
    scene.gone("leaked").await;
    outside.set(Mood::Working);

    // It removes every finalizer of one object, and never that of another.
    protected("robbed", true).await;
    protected("stuck", false).await;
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
    workload.delete("robbed").await;
    scene.gone("robbed").await;
    // Its record of all that is lost.
    std::fs::write(scene.audit_log.as_ref().unwrap(), "").unwrap();
    workload.delete("stuck").await;
    tokio::time::sleep(NOTICE + NOTICE / 3).await;
}
