//! The bundled plugin `delete-related`.

mod deadlocks;
mod optional;

use epilogue_tests::{
    CONFIG_MAP, DEPLOYMENT, Fault, Gate, HOLD, Host, Kind, NAMESPACE, POD, SECRET, Scene, finalizers, repository_file,
    until,
};
use serde_json::{Value, json};

const INGRESS: Kind =
    Kind { api_version: "networking.k8s.io/v1", kind: "Ingress", plural: "ingresses", namespaced: true };
const ACCOUNT: Kind = Kind { api_version: "v1", kind: "ServiceAccount", plural: "serviceaccounts", namespaced: true };
const BINDING: Kind = Kind {
    api_version: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRoleBinding",
    plural: "clusterrolebindings",
    namespaced: false,
};

/// Creates an object, and returns its path.
async fn put(scene: &Scene, kind: Kind, namespace: &str, name: &str, mut object: Value) -> String {
    if kind.namespaced {
        object["metadata"]["namespace"] = json!(namespace);
    }
    scene.create_other(kind, name, object).await;
    format!("{}/{name}", kind.path(namespace))
}

async fn secret(scene: &Scene, name: &str, metadata: Value) -> String {
    put(scene, SECRET, &scene.namespace, name, json!({"metadata": metadata})).await
}

async fn untouched(scene: &Scene, paths: &[&String]) {
    for path in paths {
        let object = scene.api.get(path).await.unwrap_or_else(|| panic!("{path} is gone"));
        assert!(object["metadata"]["deletionTimestamp"].is_null(), "{path} is being deleted");
    }
}

async fn absent(scene: &Scene, paths: &[&String]) {
    for path in paths {
        assert!(scene.api.get(path).await.is_none(), "{path} is still there");
    }
}

async fn let_go(scene: &Scene, path: &str) {
    scene.api.call("PATCH", path, Some(&json!({"metadata": {"finalizers": null}}))).await.unwrap();
}

fn select(kind: Kind, mut selection: Value) -> Value {
    selection["apiVersion"] = json!(kind.api_version);
    selection["kind"] = json!(kind.kind);
    selection
}

fn owned() -> Value {
    json!({"selector": {"matchLabels": {"owner": "{{ object.metadata.name }}"}}})
}

fn spec(stages: Value) -> Value {
    let grant = json!({"apiGroups": ["*"], "resources": ["*", "secrets"], "verbs": ["get", "list", "delete"], "namespaces": ["*"]});
    json!({"plugin": "delete-related", "config": {"stages": stages, "interval": "100ms"}, "allow": {"kubernetes": [grant]}})
}

async fn start(scene: &Scene, stages: Value) -> Host {
    scene.write_rule("main", spec(stages));
    scene.start().await
}

#[tokio::test]
async fn the_example_crosses_namespaces_and_scopes_one_stage_at_a_time() {
    let scene = Scene::new().await;
    let (home, workers) = (&scene.namespace, &format!("workers-of-{}", scene.namespace));
    scene.create_other(NAMESPACE, workers, json!({})).await;
    let example = repository_file("plugins/delete-related/preview.yaml");
    scene.write("preview.yaml", example.replace("previews", home).replace("workers", workers));
    let _host = scene.start().await;
    scene.create("pr-7", json!({"metadata": {"labels": {"example.com/preview": "yes"}}})).await;
    let target = scene.has_finalizers("pr-7", &["epilogue.dev/preview"]).await;

    let ours = json!({"labels": {"example.com/preview-uid": target["metadata"]["uid"]}});
    let ingress = |metadata| json!({"metadata": metadata, "spec": {"rules": [{"host": "example.com"}]}});
    let held = json!({"labels": ours["labels"], "finalizers": [HOLD]});
    let near = put(&scene, INGRESS, home, "near", ingress(&ours)).await;
    let far = put(&scene, INGRESS, workers, "far", ingress(&held)).await;
    let theirs = json!({"labels": {"example.com/preview-uid": "another"}});
    let stranger = put(&scene, INGRESS, workers, "stranger", ingress(&theirs)).await;
    let mut pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "none"}]}});
    let deployment = json!({"metadata": ours, "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": pod}});
    let out_of_reach = put(&scene, DEPLOYMENT, home, "web", deployment.clone()).await;
    let deployment = put(&scene, DEPLOYMENT, workers, "web", deployment).await;
    let uid = scene.api.get(&deployment).await.unwrap()["metadata"]["uid"].clone();
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "blockOwnerDeletion": true});
    pod["metadata"] = json!({"finalizers": [HOLD], "ownerReferences": [owner]});
    let pod = put(&scene, POD, workers, "web", pod).await;
    let account = put(&scene, ACCOUNT, workers, "preview-pr-7", json!({})).await;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "none"});
    let binding = put(&scene, BINDING, "", home, json!({"metadata": ours, "roleRef": role})).await;

    scene.delete("pr-7").await;
    let reason = format!("stage 1 of 3: waiting for Ingress {workers}/far (held by {HOLD})");
    scene.held_by("preview", "pr-7", "waiting", &reason).await;
    absent(&scene, &[&near]).await;
    untouched(&scene, &[&deployment, &account, &binding]).await;

    let_go(&scene, &far).await;
    let reason = format!("stage 2 of 3: waiting for Deployment {workers}/web (held by foregroundDeletion)");
    scene.held_by("preview", "pr-7", "waiting", &reason).await;
    untouched(&scene, &[&account, &binding]).await;

    let_go(&scene, &pod).await;
    scene.gone("pr-7").await;
    absent(&scene, &[&far, &deployment, &pod, &account, &binding]).await;
    untouched(&scene, &[&stranger, &out_of_reach]).await;
}

#[tokio::test]
async fn an_empty_selector_is_refused_at_load() {
    let scene = Scene::new().await;
    for (selection, why) in [
        (json!({"selector": {}}), "would select every object"),
        (json!({"selector": {"matchLabels": null}}), "would select every object"),
        (
            json!({"selector": {"matchExpressions": [{"key": "keep", "operator": "DoesNotExist"}]}}),
            "only rules objects out",
        ),
        (json!({"allNamespaces": true}), "needs a `name` or a `selector`"),
    ] {
        scene.write_rule("main", spec(json!([select(SECRET, selection)])));
        let output = Host::command().arg("check").arg(&scene.plugin_dir).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(why), "{stderr}");
    }
}

#[tokio::test]
async fn a_template_that_spoils_a_later_selector_stalls_before_anything_is_deleted() {
    let scene = Scene::new().await;
    let from_data = select(SECRET, json!({"selector": {"matchLabels": "{{ object.?data.orValue({}) }}"}}));
    let _host = start(&scene, json!([select(SECRET, json!({"name": "first"})), from_data])).await;
    let first = secret(&scene, "first", json!({"labels": {"owner": "b"}})).await;
    for (name, data, why) in
        [("empty", json!({}), "is empty"), ("syntax", json!({"owner": "b,!keep"}), "is not a label's value")]
    {
        scene.protected(name, json!({"data": data})).await;
        scene.delete(name).await;
        scene.held(name, "stalled", why).await;
    }
    untouched(&scene, &[&first]).await;
}

#[tokio::test]
async fn expressions_select_and_the_target_and_absent_names_are_passed_over() {
    let scene = Scene::new().await;
    let expressions = json!([
        {"key": "tier", "operator": "In", "values": ["web", "db"]},
        {"key": "zone", "operator": "NotIn", "values": ["east"]},
        {"key": "owner", "operator": "Exists"},
        {"key": "keep", "operator": "DoesNotExist"},
    ]);
    let stages = json!([[
        select(SECRET, json!({"selector": {"matchExpressions": expressions}})),
        select(SECRET, json!({"name": "never-was"})),
        select(SECRET, json!({"name": scene.namespace, "allNamespaces": true})),
        select(CONFIG_MAP, json!({"name": "{{ object.metadata.name }}"})),
    ]]);
    let _host = start(&scene, stages).await;
    let chosen = secret(&scene, "chosen", json!({"labels": {"tier": "db", "owner": "x"}})).await;
    let named = put(&scene, SECRET, &scene.host_namespace, &scene.namespace, json!({})).await;
    let mut spared = Vec::new();
    for (name, labels) in [
        ("tier", json!({"tier": "cache", "owner": "x"})),
        ("zone", json!({"tier": "db", "owner": "x", "zone": "east"})),
        ("owner", json!({"tier": "db"})),
        ("keep", json!({"tier": "db", "owner": "x", "keep": ""})),
    ] {
        spared.push(secret(&scene, name, json!({"labels": labels})).await);
    }
    scene.doomed("a").await;

    scene.gone("a").await;
    absent(&scene, &[&chosen, &named]).await;
    untouched(&scene, &spared.iter().collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn what_comes_back_in_an_earlier_stage_is_deleted_again() {
    let scene = Scene::new().await;
    let _host = start(&scene, json!([select(SECRET, owned()), select(SECRET, json!({"name": "last"}))])).await;
    let last = secret(&scene, "last", json!({"finalizers": [HOLD]})).await;
    scene.doomed("a").await;
    scene.held("a", "waiting", "stage 2 of 2").await;

    let back = secret(&scene, "back", json!({"labels": {"owner": "a"}, "finalizers": [HOLD]})).await;
    scene.held("a", "waiting", "stage 1 of 2").await;
    let_go(&scene, &last).await;
    let_go(&scene, &back).await;
    scene.gone("a").await;
    absent(&scene, &[&back]).await;
    assert_eq!(scene.proxy.methods("/secrets/last").iter().filter(|method| *method == "DELETE").count(), 1);
}

#[tokio::test]
async fn failures_hold_the_target_and_later_stages_but_not_the_rest_of_their_own() {
    let scene = Scene::new().await;
    let unserved = Kind { api_version: "nowhere.example.com/v1", kind: "Widget", ..SECRET };
    let stages = json!([select(SECRET, owned()), select(SECRET, json!({"name": "later"})), select(unserved, owned())]);
    let _host = start(&scene, stages).await;
    let guarded = secret(&scene, "guarded", json!({"labels": {"owner": "a"}})).await;
    let plain = secret(&scene, "plain", json!({"labels": {"owner": "a"}})).await;
    let later = secret(&scene, "later", json!({})).await;
    scene.proxy.inject(|request| request.path.contains("/secrets?").then_some(Fault::Refuse(500)));
    scene.doomed("a").await;
    scene.held("a", "retrying", "stage 1 of 3: Secret: the API server answered 500").await;

    scene.proxy.inject(|request| request.path.contains("/secrets/guarded").then_some(Fault::Refuse(403)));
    scene.held("a", "retrying", &format!("cannot delete Secret {}/guarded", scene.namespace)).await;
    absent(&scene, &[&plain]).await;
    untouched(&scene, &[&guarded, &later]).await;

    scene.proxy.heal();
    scene.held("a", "retrying", "stage 3 of 3: Widget").await;
    absent(&scene, &[&guarded, &later]).await;
}

#[tokio::test]
async fn an_object_that_takes_a_listed_name_is_spared() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    let _host = start(&scene, json!([select(SECRET, owned())])).await;
    let path = secret(&scene, "reused", json!({"labels": {"owner": "a"}})).await;
    let delay = gate.clone();
    scene.proxy.inject(move |request| (request.method == "DELETE").then(|| Fault::Delay(delay.clone())));
    scene.doomed("a").await;
    scene.proxy.saw(1, "DELETE", "/reused").await;

    scene.api.call("DELETE", &path, None).await.unwrap();
    secret(&scene, "reused", json!({})).await;
    gate.open();
    scene.gone("a").await;
    untouched(&scene, &[&path]).await;
}

#[tokio::test]
async fn more_objects_than_a_page_or_an_attempt_takes_are_all_deleted() {
    let scene = Scene::new().await;
    let _host = start(&scene, json!([select(SECRET, owned())])).await;
    for n in 0..210 {
        secret(&scene, &format!("s{n}"), json!({"labels": {"owner": "a"}})).await;
    }
    scene.doomed("a").await;
    scene.gone("a").await;
    assert_eq!(scene.api.get(&SECRET.path(&scene.namespace)).await.unwrap()["items"], json!([]));
}

#[tokio::test]
async fn as_many_refused_objects_as_an_attempt_takes_do_not_starve_the_rest() {
    let scene = Scene::new().await;
    let _host = start(&scene, json!([select(SECRET, owned())])).await;
    for n in 0..200 {
        secret(&scene, &format!("guarded-{n}"), json!({"labels": {"owner": "a"}})).await;
    }
    let last = secret(&scene, "plain", json!({"labels": {"owner": "a"}})).await;
    scene.proxy.inject(|request| request.path.contains("/secrets/guarded").then_some(Fault::Refuse(403)));
    scene.doomed("a").await;

    until("the last Secret is gone", async || scene.api.get(&last).await.is_none().then_some(())).await;
    scene.held("a", "retrying", "cannot delete Secret").await;
}

#[tokio::test]
async fn a_selection_whose_scope_is_not_what_it_seems_stalls() {
    let mut scene = Scene::new().await;
    let (home, label) = (scene.namespace.clone(), json!({"scene": scene.namespace}));
    let labelled = json!({"selector": {"matchLabels": label}});
    scene.write_rule("own-namespace", spec(json!([select(NAMESPACE, json!({"name": home}))])));
    scene.write_rule("narrowed", spec(json!([select(NAMESPACE, json!({"name": home, "namespace": home}))])));
    // A cluster-scoped target. Its rule's finalizer is its own, since such a kind has no bounds.
    let mut changes = spec(json!([select(SECRET, labelled)]));
    changes["match"] =
        json!([{"apiVersion": BINDING.api_version, "kind": BINDING.kind, "labelSelector": format!("scene={home}")}]);
    scene.write_rule(&home, changes);
    let _host = scene.start().await;
    let bystander = secret(&scene, "bystander", json!({"labels": label})).await;

    scene.create("a", json!({})).await;
    scene.wait("a", "has both finalizers", |object| finalizers(object).len() == 2).await;
    scene.delete("a").await;
    scene.held_by("own-namespace", "a", "stalled", "holds the target").await;
    scene.held_by("narrowed", "a", "stalled", "is cluster-scoped").await;

    scene.kind = BINDING;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "none"});
    scene.create(&home, json!({"metadata": {"labels": label}, "roleRef": role})).await;
    scene.has_finalizers(&home, &[&format!("epilogue.dev/{home}")]).await;
    scene.delete(&home).await;
    scene.held_by(&home, &home, "stalled", "give `namespace` or `allNamespaces: true`").await;
    untouched(&scene, &[&bystander, &scene.path_of(NAMESPACE, &home)]).await;
}
