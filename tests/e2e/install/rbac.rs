//! `manifests rbac`, and the host's own check of its permissions.

use epilogue_tests::{Host, Reply, Scene, repository_file, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::admin::{Admin, attempt, documents, manifests, permissions, run, with};

async fn print(spec: Value, flags: &str) -> Result<Vec<String>, String> {
    let folder = TempDir::new().unwrap();
    let rule = json!({"apiVersion": "epilogue.dev/v1", "kind": "Rule", "metadata": {"name": "r"}, "spec": spec});
    std::fs::write(folder.path().join("r.json"), rule.to_string()).unwrap();
    let printed = attempt(manifests(&format!("rbac {flags}"), folder.path()), "").await?;
    let is_the_hosts_own = |line: &String| line.starts_with("epilogue ") && !line.contains("/secrets");
    Ok(permissions(&documents(&printed)).into_iter().filter(|line| !is_the_hosts_own(line)).collect())
}

fn spec(kind: &str, allow: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    json!({"plugin": "not-at-hand", "match": [{"apiVersion": api_version, "kind": kind}], "allow": allow})
}

#[tokio::test]
async fn each_permission_is_as_narrow_as_rbac_can_say() {
    let allow = json!({
        "http": [{"url": "https://a.example", "methods": ["GET"], "headers": {"A": {"secretKeyRef": {"name": "a", "key": "k"}}}}],
        "kubernetes": [
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
            {"apiGroups": ["batch"], "resources": ["jobs"], "resourceNames": ["j"], "verbs": ["create", "patch"], "namespaces": ["work"]},
            {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["delete"], "namespaces": ["of-{{ object.metadata.name }}", "work"]},
        ],
    });
    let expected = [
        "cluster delete apps/deployments",
        "epilogue get /secrets a",
        "shop create events.k8s.io/events",
        "shop get networking.k8s.io/ingresses",
        "shop list /pods",
        "shop list networking.k8s.io/ingresses",
        "shop patch networking.k8s.io/ingresses",
        "shop watch networking.k8s.io/ingresses",
        "work create batch/jobs",
        "work get batch/jobs j",
        "work patch batch/jobs j",
    ];
    assert_eq!(print(spec("networking.k8s.io/v1 Ingress", allow), "-n shop").await.unwrap(), expected);
}

#[tokio::test]
async fn a_targets_secret_and_a_token_are_granted_by_name_where_they_have_one() {
    let with = |name| {
        let account = json!({"serviceAccountToken": {"audience": "db"}});
        let own = json!({"targetSecretKeyRef": {"name": name, "key": "k"}});
        spec(
            "v1 Pod",
            json!({"sql": [{"name": "a", "driver": "mysql", "address": "db", "username": own, "password": account}]}),
        )
    };
    for (name, suffix) in [("db", " db"), ("{{ object.metadata.name }}", "")] {
        let mut printed = print(with(name), "-n shop --service-account host --host-namespace home").await.unwrap();
        printed.retain(|line| line.contains("/se"));
        let on_secrets = ["get", "list", "patch", "watch"].map(|verb| format!("shop {verb} /secrets{suffix}"));
        assert_eq!(printed, [&["home create /serviceaccounts/token host".to_owned()], &on_secrets[..]].concat());
    }
}

#[tokio::test]
async fn a_custom_kind_can_be_given_its_plural_and_scope() {
    let mouse = || spec("example.com/v1 Mouse", json!({}));
    let told =
        print(mouse(), "-n shop --plural Mouse.example.com=mice --cluster-scoped Mouse.example.com").await.unwrap();
    let on_mice = ["get", "list", "patch", "watch"].map(|verb| format!("cluster {verb} example.com/mice"));
    assert_eq!(told, [&on_mice[..], &["default create events.k8s.io/events".to_owned()]].concat());
    let refusal = print(mouse(), "--plural Mouse=mice").await.unwrap_err();
    assert!(refusal.contains("they match Mouse.example.com"), "{refusal}");
}

#[tokio::test]
async fn wildcards_and_faulty_rules_print_nothing() {
    let wild = || spec("v1 Pod", json!({"kubernetes": [{"apiGroups": [""], "resources": ["*"], "verbs": ["get"]}]}));
    let refusal = print(wild(), "").await.unwrap_err();
    assert!(refusal.starts_with("epilogue: rule r has a grant with \"*\""), "{refusal}");
    assert!(print(wild(), "--allow-wildcards").await.unwrap().contains(&"cluster get /*".to_owned()));
    let refusal = print(spec("v1 Pud", json!({})), "").await.unwrap_err();
    assert!(refusal.starts_with("error: r.json:1") && refusal.contains("did you mean `Pod`?"), "{refusal}");
}

#[tokio::test]
async fn the_kustomize_example_has_the_rbac_of_its_rule() {
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/kustomize/example/rules");
    assert_eq!(run(manifests("rbac", rules.as_ref()), "").await, repository_file("deploy/kustomize/example/rbac.yaml"));
}

#[tokio::test]
async fn status_names_each_missing_permission_until_it_is_given() {
    let (scene, admin) = (Scene::new().await, Admin::of_shared_cluster().await);
    let (namespace, home) = (&scene.namespace, &scene.host_namespace);
    let rbac = || manifests(&format!("rbac --host-namespace {home} -n {namespace}"), &scene.plugin_dir);
    scene.backend.in_turn([Reply::status(503), Reply::status(204)]);
    scene.write_rule("main", json!({}));
    admin.apply(&run(rbac(), "").await).await;
    let host = Host::spawn(&mut with(admin.confined_host(home, &scene.plugin_dir).await, &format!("-n {namespace}")));
    scene.doomed("a").await;
    scene.gone("a").await;
    scene.event("a", "CleanedUp").await;
    assert_eq!(host.lines("lacks permission"), [""; 0]);

    let http = scene.grant(json!({"headers": {"Token": {"secretKeyRef": {"name": "dns", "key": "k"}}}}));
    let scale = json!({"apiGroups": ["apps"], "resources": ["deployments/scale"], "verbs": ["get"]});
    scene.write_rule("main", json!({"allow": {"http": [http], "kubernetes": [scale]}}));
    let flags = format!("--host-namespace {home}");
    let missing = format!(
        "the host lacks permission to get secrets/dns in namespace {home}; get deployments.apps (scale) in namespace {namespace} (see"
    );
    until("status names both", async || admin.status(&flags).await.contains(&missing).then_some(())).await;
    assert!(attempt(admin.command(&format!("epilogue status {flags}")), "").await.is_err());

    admin.apply(&run(rbac(), "").await).await;
    host.logs("no permission is missing any more").await;
    scene.all_is_well().await;
}

#[tokio::test]
async fn roles_in_the_namespaces_that_a_rule_names_are_enough_for_all_but_the_watch() {
    let (scene, admin) = (Scene::new().await, Admin::of_shared_cluster().await);
    let (namespace, home) = (&scene.namespace, &scene.host_namespace);
    scene.write_rule("main", json!({}));
    admin
        .apply(&run(manifests(&format!("rbac --host-namespace {home} -n {namespace}"), &scene.plugin_dir), "").await)
        .await;
    let host = Host::spawn(&mut admin.confined_host(home, &scene.plugin_dir).await);
    host.logs("lacks permission to list configmaps cluster-wide; watch configmaps cluster-wide (see").await;
}

#[tokio::test]
async fn narrow_leaves_only_the_watch_beyond_a_rules_namespaces() {
    let mut rule =
        spec("v1 Pod", json!({"kubernetes": [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]}]}));
    rule["match"][0]["namespaces"] = json!(["shop"]);
    let expected = [
        "cluster get apiextensions.k8s.io/customresourcedefinitions",
        "cluster list /pods",
        "cluster list apiextensions.k8s.io/customresourcedefinitions",
        "cluster watch /pods",
        "shop create batch/jobs",
        "shop create events.k8s.io/events",
        "shop get /pods",
        "shop patch /pods",
    ];
    assert_eq!(print(rule.clone(), "--narrow").await.unwrap(), expected);
    rule["match"][0]["namespaces"] = json!(["shop", "team-*"]);
    assert_eq!(print(rule.clone(), "--narrow").await, print(rule, "").await);
}
