//! The bundled plugin `flink-job`, under its example rules.

mod cluster;
mod real;
mod scripted;

use epilogue_tests::{Host, Kind, Scene, finalizers, repository_file};
use serde_json::{Value, json};

use crate::cluster_setup::install_upstream_crd;

struct Example {
    file: &'static str,
    rule: &'static str,
    finalizer: &'static str,
    url: &'static str,
    kind: Kind,
    crd: &'static str,
    status: fn(&str) -> Value,
}

/// Stops with a savepoint.
const SESSION_JOB: Example = Example {
    file: "plugins/flink-job/flink-session-job.yaml",
    rule: "flink-session-job",
    finalizer: "epilogue.dev/flink-session-job",
    url: "http://{{ object.spec.deploymentName }}-rest.{{ object.metadata.namespace }}.svc:8081",
    kind: Kind {
        api_version: "flink.apache.org/v1beta1",
        kind: "FlinkSessionJob",
        plural: "flinksessionjobs",
        namespaced: true,
    },
    crd: "flink/flinksessionjobs.flink.apache.org-v1.yml",
    status: |id| json!({"jobStatus": {"jobId": id}}),
};

/// Cancels. There is no upstream CRD to be had, so it always gets the small one.
const FLINK_JOB: Example = Example {
    file: "plugins/flink-job/flink-job-unverified.yaml",
    rule: "flink-job",
    finalizer: "flink-operator.logicamp.tech/finalizer",
    url: "http://flink-jobmanager.flink.svc:8081",
    kind: Kind {
        api_version: "flink.logicamp.tech/v1alpha1",
        kind: "FlinkJob",
        plural: "flink-jobs",
        namespaced: true,
    },
    crd: "flink/flink-jobs.yaml",
    status: |id| json!({"jobId": id}),
};

/// Edits that a user would make to the example with a savepoint, to let it fall back.
const FALL_BACK: [(&str, &str); 2] = [
    ("    savepoint:\n", "    savepoint:\n      cancelAfterFailures: 2\n"),
    ("/stop\n        methods: [POST]", "\n        methods: [POST, PATCH]"),
];

struct Setup {
    scene: Scene,
    example: Example,
}

impl Setup {
    async fn new(example: Example) -> Self {
        let mut scene = Scene::new().await;
        scene.kind = example.kind;
        install_upstream_crd(&scene, example.kind, example.crd).await;
        Self { scene, example }
    }

    /// Writes the example rule, pointed at this Flink and this savepoint directory.
    fn write_rule(&self, flink: &str, savepoints: &str, edits: &[(&str, &str)]) {
        let kind = format!("kind: {}\n", self.example.kind.kind);
        let mut rule = repository_file(self.example.file)
            .replace(&kind, &format!("{kind}      namespaces: [{}]\n", self.scene.namespace))
            .replace(self.example.url, flink)
            .replace("s3://savepoints", savepoints);
        assert!(!rule.contains(".svc"), "{rule}");
        for (old, new) in edits {
            assert!(rule.contains(old), "{old:?} is not in {rule}");
            rule = rule.replace(old, new);
        }
        self.scene.write("rule.yaml", rule);
    }

    /// Creates an object with this status, waits for the finalizer, and deletes the object.
    async fn doom_with(&self, name: &str, status: Option<Value>) {
        self.scene.create(name, json!({"spec": {"deploymentName": "shared"}})).await;
        if let Some(status) = status {
            self.scene.patch(&format!("{name}/status"), json!({"status": status})).await;
        }
        self.scene.wait(name, "is protected", |object| finalizers(object) == [self.example.finalizer]).await;
        self.scene.delete(name).await;
    }

    async fn doom(&self, name: &str, job: &str) {
        self.doom_with(name, Some((self.example.status)(job))).await;
    }

    async fn held(&self, name: &str, state: &str, text: &str) -> Value {
        self.scene.held_by(self.example.rule, name, state, text).await
    }

    /// Waits for the object to go, and returns the log line with its done note.
    async fn released(&self, host: &Host, name: &str, note: &str) -> String {
        self.scene.gone(name).await;
        host.logs(note).await
    }

    /// Writes the status annotation as anyone who may edit the object could.
    async fn forge_checkpoint(&self, name: &str, checkpoint: Value) {
        let status = json!({
            "version": 1, "uid": self.scene.get(name).await["metadata"]["uid"], "state": "waiting", "reason": "forged",
            "attempts": 99, "since": "2024-01-01T00:00:00Z", "checkpoint": checkpoint.to_string(),
        });
        let key = format!("status.epilogue.dev/{}", self.example.rule);
        self.scene.patch(name, json!({"metadata": {"annotations": {key: status.to_string()}}})).await;
    }
}

#[test]
fn the_examples_are_valid_as_committed() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../plugins/flink-job");
    let output = Host::command().args(["check", folder]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains(SESSION_JOB.finalizer));
}
