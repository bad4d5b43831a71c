//! The bundled plugin `run-job`, under its example rule. The tests play the Job controller's part.

mod pending;
mod real_controllers;
mod stale;

use epilogue_tests::{CLAIM, Fault, HOLD, Host, Kind, NAMESPACE, Scene, finalizers, repository_file, until};
use serde_json::{Value, json};

use crate::cluster_setup::{BINDINGS, POLICIES};

const JOB: Kind = Kind { api_version: "batch/v1", kind: "Job", plural: "jobs", namespaced: true };
const RULE: &str = "purge-backups";
const FINALIZER: &str = "epilogue.dev/purge-backups";
const TIME: &str = "2026-01-01T00:00:00Z";

/// The example, for these namespaces and at a test's pace.
fn example(claims: &str, jobs: &str) -> Value {
    let text = repository_file("plugins/run-job/purge-backups.yaml");
    let mut rule: Value = serde_saphyr::from_str(&text.replace("shop", claims).replace("cleanup", jobs)).unwrap();
    rule["spec"]["config"]["interval"] = json!("100ms");
    rule["spec"]["retry"] = json!({"min": "200ms", "max": "200ms"});
    rule
}

fn claim() -> Value {
    json!({
        "metadata": {"labels": {"example.com/backups": "s3"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

fn condition(name: &str) -> Value {
    json!({"type": name, "status": "True", "reason": "BackoffLimitExceeded", "message": "too many failures"})
}

fn succeeded() -> Value {
    let conditions = [condition("SuccessCriteriaMet"), condition("Complete")];
    json!({"active": 0, "succeeded": 1, "startTime": TIME, "completionTime": TIME, "conditions": conditions})
}

fn failed() -> Value {
    json!({"active": 0, "failed": 4, "startTime": TIME, "conditions": [condition("FailureTarget"), condition("Failed")]})
}

/// A claim called `data` that has our finalizer, and a namespace for its Job.
struct Shop {
    scene: Scene,
    host: Host,
    jobs: String,
    uid: String,
}

impl Shop {
    async fn open() -> Self {
        let mut scene = Scene::new().await;
        scene.kind = CLAIM;
        let jobs = format!("jobs-of-{}", scene.namespace);
        scene.create_other(NAMESPACE, &jobs, json!({})).await;
        scene.write("rule.json", example(&scene.namespace, &jobs).to_string());
        let host = scene.start().await;
        let uid = scene.create("data", claim()).await["metadata"]["uid"].as_str().unwrap().to_owned();
        scene.wait("data", "has our finalizer", |claim| finalizers(claim).contains(&FINALIZER)).await;
        Self { scene, host, jobs, uid }
    }

    fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut rule = example(&self.scene.namespace, &self.jobs);
        change(&mut rule["spec"]);
        self.scene.write("rule.json", rule.to_string());
    }

    fn job_path(&self) -> String {
        format!("{}/{RULE}-{}", JOB.path(&self.jobs), self.uid)
    }

    /// Waits for a Job other than `earlier`.
    async fn job_after(&self, earlier: &Value) -> Value {
        let is_new = |job: &Value| job["metadata"]["uid"] != earlier["metadata"]["uid"];
        until("there is a new Job", async || self.scene.api.get(&self.job_path()).await.filter(is_new)).await
    }

    async fn delete_claim(&self) -> Value {
        self.scene.delete("data").await;
        self.job_after(&Value::Null).await
    }

    async fn set_status(&self, job_path: &str, status: Value) {
        self.scene.api.call("PATCH", &format!("{job_path}/status"), Some(&json!({"status": status}))).await.unwrap();
    }

    async fn delete_job(&self) {
        self.scene
            .api
            .call("DELETE", &self.job_path(), Some(&json!({"propagationPolicy": "Background"})))
            .await
            .unwrap();
    }

    async fn held(&self, state: &str, text: &str) {
        self.scene.held_by(RULE, "data", state, text).await;
    }

    async fn finish(&self) {
        self.job_after(&Value::Null).await;
        self.set_status(&self.job_path(), succeeded()).await;
        self.scene.gone("data").await;
    }

    fn creations(&self) -> usize {
        self.scene.proxy.methods("/jobs").iter().filter(|method| *method == "POST").count()
    }

    /// Admission learns of a new limit a little after it is written.
    async fn until_jobs_are_refused(&self, why: &str) {
        let mut job = example("", "")["spec"]["config"]["jobTemplate"].take();
        job["metadata"] = json!({"name": "probe"});
        job["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
        let path = format!("{}?dryRun=All", JOB.path(&self.jobs));
        until("Jobs are refused", async || {
            self.scene.api.call("POST", &path, Some(&job)).await.err().filter(|error| error.to_string().contains(why))
        })
        .await;
    }
}

#[tokio::test]
async fn one_job_runs_across_a_restart_and_expires_only_after_its_success_was_seen() {
    let mut shop = Shop::open().await;
    let job = shop.delete_claim().await;
    let pod = &job["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["args"][3], format!("s3://example-backups/{}/", shop.uid));
    assert_eq!(pod["restartPolicy"], "Never");
    assert!(job["spec"]["ttlSecondsAfterFinished"].is_null() && job["metadata"]["ownerReferences"].is_null(), "{job}");
    shop.held("waiting", "has no running pod").await;
    shop.set_status(&shop.job_path(), json!({"active": 1, "failed": 1, "startTime": TIME})).await;
    shop.held("waiting", "is running; failed pods so far: 1").await;

    shop.host.terminate();
    shop.host.exit().await;
    shop.host = shop.scene.start().await;
    let nearly = json!({"failed": 2, "succeeded": 1, "conditions": [condition("SuccessCriteriaMet")]});
    shop.set_status(&shop.job_path(), nearly).await;
    shop.held("waiting", "failed pods so far: 2").await;
    shop.finish().await;
    assert_eq!(shop.scene.api.get(&shop.job_path()).await.unwrap()["spec"]["ttlSecondsAfterFinished"], 600);
    assert_eq!(shop.creations(), 1);
    shop.host.logs(&format!("{RULE}-{} succeeded", shop.uid)).await;
}

#[tokio::test]
async fn a_failed_job_stalls_until_it_is_deleted_or_its_template_is_mended() {
    let shop = Shop::open().await;
    let first = shop.delete_claim().await;
    shop.set_status(&shop.job_path(), failed()).await;
    shop.held("stalled", "failed: BackoffLimitExceeded (too many failures); delete it").await;
    assert_eq!(shop.creations(), 1);

    shop.delete_job().await;
    let second = shop.job_after(&first).await;
    shop.held("waiting", "has no running pod").await;
    shop.set_status(&shop.job_path(), failed()).await;
    shop.held("stalled", "failed").await;

    shop.edit(|spec| spec["config"]["jobTemplate"]["spec"]["backoffLimit"] = json!(9));
    assert_eq!(shop.job_after(&second).await["spec"]["backoffLimit"], 9);
    shop.finish().await;
}

#[tokio::test]
async fn a_job_that_vanishes_unseen_is_no_success() {
    let shop = Shop::open().await;
    let first = shop.delete_claim().await;
    shop.set_status(&shop.job_path(), json!({"conditions": [condition("Suspended")]})).await;
    shop.held("waiting", "is suspended").await;
    shop.delete_job().await;

    shop.host.logs("vanished before its result was seen").await;
    shop.job_after(&first).await;
    shop.held("waiting", "has no running pod").await;
    shop.finish().await;
}

#[tokio::test]
async fn a_job_of_that_name_that_is_not_ours_is_neither_believed_nor_touched() {
    let shop = Shop::open().await;
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "none"}]}});
    let stranger = json!({"metadata": {"namespace": shop.jobs}, "spec": {"template": pod}});
    let stranger = shop.scene.create_other(JOB, &format!("{RULE}-{}", shop.uid), stranger).await;
    shop.set_status(&shop.job_path(), succeeded()).await;
    shop.scene.delete("data").await;

    shop.held("stalled", "was not made by this rule for this object").await;
    assert!(shop.scene.proxy.methods(&shop.job_path()).iter().all(|method| method == "GET"));
    shop.delete_job().await;
    shop.job_after(&stranger).await;
    shop.finish().await;
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_job_and_a_failed_read_is_not_an_absent_job() {
    let shop = Shop::open().await;
    shop.scene.proxy.inject(|request| request.path.contains("/jobs?").then_some(Fault::LoseReply));
    shop.delete_claim().await;
    shop.held("waiting", "has no running pod").await;

    shop.scene.proxy.inject(|request| request.path.contains("/jobs/").then_some(Fault::Refuse(500)));
    shop.held("retrying", "answered 500").await;
    shop.scene.proxy.heal();
    shop.finish().await;
    assert_eq!(shop.creations(), 1);
}

#[tokio::test]
async fn a_terminating_or_missing_namespace_stalls_until_it_is_back() {
    let shop = Shop::open().await;
    let (api, namespace) = (&shop.scene.api, shop.scene.path_of(NAMESPACE, &shop.jobs));
    api.call("PATCH", &namespace, Some(&json!({"metadata": {"finalizers": [HOLD]}}))).await.unwrap();
    api.call("DELETE", &namespace, None).await.unwrap();
    shop.until_jobs_are_refused("being terminated").await;
    shop.scene.delete("data").await;
    shop.held("stalled", "because it is being terminated").await;

    api.call("PATCH", &namespace, Some(&json!({"metadata": {"finalizers": null}}))).await.unwrap();
    shop.held("stalled", &format!("namespaces \"{}\" not found", shop.jobs)).await;
    shop.scene.create_other(NAMESPACE, &shop.jobs, json!({})).await;
    shop.finish().await;
}

#[tokio::test]
async fn quota_admission_and_validation_stall_in_their_own_words() {
    const QUOTA: Kind = Kind { api_version: "v1", kind: "ResourceQuota", plural: "resourcequotas", namespaced: true };
    let shop = Shop::open().await;
    let (scene, none) = (&shop.scene, json!({"count/jobs.batch": "0"}));
    scene.create_other(QUOTA, "none", json!({"metadata": {"namespace": shop.jobs}, "spec": {"hard": none}})).await;
    let quota = format!("{}/none", QUOTA.path(&shop.jobs));
    shop.set_status(&quota, json!({"hard": none, "used": none})).await;
    shop.until_jobs_are_refused("exceeded quota").await;
    scene.delete("data").await;
    shop.held("stalled", "exceeded quota: none").await;

    let policy = json!({"spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": shop.jobs}},
            "resourceRules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}],
        },
        "validations": [{"expression": "false", "message": "images must be signed"}],
    }});
    scene.create_other(POLICIES, &shop.jobs, policy).await;
    scene
        .create_other(BINDINGS, &shop.jobs, json!({"spec": {"policyName": shop.jobs, "validationActions": ["Deny"]}}))
        .await;
    shop.held("stalled", "images must be signed").await;

    shop.edit(|spec| spec["config"]["jobTemplate"]["spec"]["backoffLimit"] = json!(-1));
    shop.held("stalled", "spec.backoffLimit: Invalid value").await;
    shop.edit(|spec| spec["config"]["jobTemplate"]["spec"]["backoffLimit"] = json!("three"));
    shop.held("stalled", "cannot unmarshal string").await;
    shop.edit(|spec| {
        spec["config"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["comand"] = json!(["x"])
    });
    shop.held("stalled", "unknown field").await;

    scene.api.call("DELETE", &quota, None).await.unwrap();
    scene.api.call("DELETE", &scene.path_of(BINDINGS, &shop.jobs), None).await.unwrap();
    shop.edit(|_| ());
    shop.finish().await;
}

#[tokio::test]
async fn a_retirement_does_not_stand_in_for_a_deletion_nor_run_beside_it() {
    let shop = Shop::open().await;
    shop.edit(|spec| (spec["mode"], spec["retire"]) = (json!("Retire"), json!({"confirm": RULE})));
    shop.held("waiting", "has no running pod").await;
    let jobs = shop.scene.api.get(&JOB.path(&shop.jobs)).await.unwrap();
    let retirement = jobs["items"][0]["metadata"]["name"].as_str().unwrap();

    shop.scene.delete("data").await;
    shop.held("waiting", &format!("starts when Job {retirement} has ended")).await;
    assert_eq!(shop.creations(), 1);
    shop.set_status(&format!("{}/{retirement}", JOB.path(&shop.jobs)), succeeded()).await;
    shop.finish().await;
}

#[tokio::test]
async fn a_template_that_could_not_do_the_work_is_refused_at_load() {
    let scene = Scene::new().await;
    for (pointer, value, why) in [
        ("/namespace", json!("*"), "is not a namespace"),
        ("/jobTemplate/spec/template", json!({"containers": [{}]}), "needs a container"),
        ("/jobTemplate/spec/ttlSecondsAfterFinished", json!("1h"), "expected a whole number"),
        ("/jobTemplate/spec", json!({"completions": 0, "template": "{{ object.spec }}"}), "succeed without running"),
    ] {
        let mut rule = example("a", "b");
        *rule["spec"]["config"].pointer_mut(pointer).unwrap() = value;
        scene.write("rule.json", rule.to_string());
        let output = Host::command().arg("check").arg(&scene.plugin_dir).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(why), "{stderr}");
    }
}
