//! CRDs and admission policies for the tests that need them.

use std::path::Path;

use epilogue_tests::{Host, Kind, Scene, until};
use serde_json::{Value, json};

use crate::install::admin::{Admin, manifests, run};

pub const CRDS: Kind = Kind {
    api_version: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
    namespaced: false,
};
pub const POLICIES: Kind = Kind {
    api_version: "admissionregistration.k8s.io/v1",
    kind: "ValidatingAdmissionPolicy",
    plural: "validatingadmissionpolicies",
    namespaced: false,
};
pub const BINDINGS: Kind =
    Kind { kind: "ValidatingAdmissionPolicyBinding", plural: "validatingadmissionpolicybindings", ..POLICIES };

/// Installs the scene's kind as a CRD.
pub async fn install_crd(scene: &Scene) {
    install(scene, scene.kind, small_crd(scene.kind, json!({}))).await;
}

/// Installs a project's own CRD if `UPSTREAM_CRDS` names a folder of them, and else a small one. Tests may share it.
pub async fn install_upstream_crd(scene: &Scene, kind: Kind, file: &str) {
    let crd = match std::env::var_os("UPSTREAM_CRDS") {
        Some(folder) => {
            serde_saphyr::from_str(&std::fs::read_to_string(Path::new(&folder).join(file)).unwrap()).unwrap()
        }
        None => small_crd(kind, json!({"status": {}})),
    };
    install(scene, kind, crd).await;
}

fn small_crd(Kind { api_version, kind, plural, namespaced }: Kind, subresources: Value) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": if namespaced { "Namespaced" } else { "Cluster" },
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources}],
    });
    json!({"apiVersion": CRDS.api_version, "kind": CRDS.kind, "metadata": {"name": format!("{plural}.{group}")}, "spec": spec})
}

async fn install(scene: &Scene, kind: Kind, crd: Value) {
    let (status, reply) = scene.api.send("POST", &CRDS.path(""), Some(&crd)).await.unwrap();
    assert!(status == 201 || status == 409, "{reply}");
    let list = kind.path(&scene.namespace);
    until("the CRD is served", async || scene.api.call("GET", &list, None).await.ok()).await;
}

pub async fn remove_crd(scene: &Scene) {
    let group = scene.kind.api_version.split_once('/').unwrap().0;
    let path = scene.path_of(CRDS, &format!("{}.{group}", scene.kind.plural));
    scene.api.call("DELETE", &path, None).await.unwrap();
    until("the CRD is gone", async || scene.api.get(&path).await.is_none().then_some(())).await;
}

/// Has admission refuse any change to the finalizers of the scene's ConfigMaps, with a 422.
pub async fn freeze_finalizers(scene: &Scene) {
    let policy = json!({"spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}],
        },
        "validations": [{
            "expression": "object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])",
            "message": "finalizers are frozen",
        }],
    }});
    scene.create_other(POLICIES, &scene.namespace, policy).await;
    scene
        .create_other(
            BINDINGS,
            &scene.namespace,
            json!({"spec": {"policyName": scene.namespace, "validationActions": ["Deny"]}}),
        )
        .await;
    scene.create("probe", json!({})).await;
    let (path, change) = (scene.path("probe?dryRun=All"), json!({"metadata": {"finalizers": ["example.com/probe"]}}));
    until("the policy is in force", async || scene.api.call("PATCH", &path, Some(&change)).await.err()).await;
}

pub async fn thaw_finalizers(scene: &Scene) {
    scene.api.call("DELETE", &scene.path_of(BINDINGS, &scene.namespace), None).await.unwrap();
}

/// Gives a user a Role, or changes the one that it has.
pub async fn grant(scene: &Scene, user: &str, namespace: &str, rules: Value) {
    const GROUP: &str = "rbac.authorization.k8s.io";
    let binding = json!({"roleRef": {"apiGroup": GROUP, "kind": "Role", "name": user}, "subjects": [{"kind": "User", "name": user}]});
    for (kind, plural, mut object) in
        [("Role", "roles", json!({"rules": rules})), ("RoleBinding", "rolebindings", binding)]
    {
        (object["apiVersion"], object["kind"]) = (json!(format!("{GROUP}/v1")), json!(kind));
        object["metadata"] = json!({"name": user});
        let path = format!("/apis/{GROUP}/v1/namespaces/{namespace}/{plural}/{user}?fieldManager=test");
        scene.api.call("PATCH", &path, Some(&object)).await.unwrap();
    }
    // The authorizer learns of it by a watch.
    let verbs = rules[0]["verbs"].as_array().unwrap();
    for (verb, allowed) in [(&verbs[0], true), (&json!("get"), verbs.iter().any(|verb| verb == "get" || verb == "*"))] {
        let review = json!({"spec": {"user": user, "resourceAttributes": {"namespace": namespace, "verb": verb, "resource": rules[0]["resources"][0]}}});
        let ask = async || {
            scene.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review)).await.unwrap()
        };
        until("the Role is in force", async || (ask().await["status"]["allowed"] == allowed).then_some(())).await;
    }
}

/// A host that is ready, and has only the RBAC that `manifests rbac` prints for the scene's rules.
pub async fn confined_host(scene: &Scene) -> Host {
    let (admin, home) = (Admin::of_shared_cluster().await, &scene.host_namespace);
    let rbac = manifests(&format!("rbac --host-namespace {home} --name {home}"), &scene.plugin_dir);
    admin.apply(&run(rbac, "").await).await;
    let host = Host::spawn(&mut admin.confined_host(home, &scene.plugin_dir).await);
    host.ready().await;
    host
}
