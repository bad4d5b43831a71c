//! Hosts that are broken on purpose, in ways that only a fault brings out.
//!
//! They are broken from outside, so that the product needs no switch for it.

use clap::ValueEnum;
use epilogue_tests::audit::Violation;
use serde_json::{Value, json};

use crate::point::Point;
use crate::run::Run;

#[derive(Clone, Copy, ValueEnum)]
pub enum Defect {
    /// After a restart, it takes the first step of a cleanup for the whole.
    ForgetsTheSecondStep,
    /// It keeps the brake's count only in memory.
    ForgetsTheBrake,
    /// After a restart, it does not look for other owners.
    ForgetsTheOwners,
    /// Its audit log waits in a buffer.
    BuffersTheLog,
    /// With no reply, it removes a finalizer again, and does not test which.
    RepeatsBlindly,
}

impl Defect {
    /// A point at which it shows, and what the audit must then find.
    pub fn exposure(self) -> (Point, Violation) {
        let (point, violation) = match self {
            Self::ForgetsTheSecondStep => {
                ("two-steps kill-before host PATCH configmaps/a annotate waiting 1", Violation::Leaked)
            }
            Self::ForgetsTheBrake => {
                ("brake kill-after host PATCH configmaps/a remove epilogue.dev/main 1", Violation::NotSpared)
            }
            Self::ForgetsTheOwners => ("shared kill-before host POST event LetGo about a 1", Violation::NotSpared),
            Self::BuffersTheLog => {
                ("clean kill-after host PATCH configmaps/a remove epilogue.dev/main 1", Violation::Misrecorded)
            }
            Self::RepeatsBlindly => {
                ("clean lose-reply host PATCH configmaps/b remove epilogue.dev/main 1", Violation::Foreign)
            }
        };
        (point.parse().unwrap(), violation)
    }

    /// Called once the fault has struck, and before a killed host starts again.
    pub async fn show(self, run: &Run) {
        let scene = &run.scene;
        match self {
            Self::ForgetsTheSecondStep | Self::ForgetsTheOwners => run.write_rule("main", json!({})),
            Self::ForgetsTheBrake => {
                let path = format!("{}-{}", scene.ledger_path(), scene.namespace);
                let stored = scene.api.get(&path).await.unwrap();
                let mut ledger: Value = stored["data"]["ledger.json"].as_str().unwrap().parse().unwrap();
                ledger["brakes"] = json!({});
                let patch = json!({"data": {"ledger.json": ledger.to_string()}});
                scene.api.call("PATCH", &path, Some(&patch)).await.unwrap();
            }
            Self::BuffersTheLog => std::fs::write(scene.audit_log.as_ref().unwrap(), "").unwrap(),
            Self::RepeatsBlindly => {
                scene.patch("b", json!([{"op": "remove", "path": "/metadata/finalizers/0"}])).await;
            }
        }
    }
}
