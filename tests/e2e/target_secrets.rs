//! `targetSecretKeyRef`, and the finalizer that keeps its Secret.

use epilogue_tests::{Fault, Gate, OURS, Reply, SECRET, Scene, finalizers, until};
use serde_json::{Value, json};

use crate::kubernetes_grants::call;

const KEPT: &str = "credential.epilogue.dev/in-use";
const CHOSEN: &str = "{{ object.data.secret }}";

fn allow(scene: &Scene, name: &str) -> Value {
    json!({"http": [scene.grant(json!({"headers": {"X-Token": {"targetSecretKeyRef": {"name": name, "key": "token"}}}}))]})
}

fn write_rule(scene: &Scene, name: &str) {
    scene.write_rule("main", json!({"allow": allow(scene, name)}));
}

async fn put_secret(scene: &Scene, name: &str, is_labelled: bool) {
    scene.put_secret(&scene.namespace, name, json!({"token": format!("token-of-{name}")})).await;
    let label = json!({"metadata": {"labels": {"epilogue.dev/credential": is_labelled.then_some("true")}}});
    scene.api.call("PATCH", &scene.path_of(SECRET, name), Some(&label)).await.unwrap();
}

async fn secret(scene: &Scene, name: &str) -> Option<Value> {
    scene.api.get(&scene.path_of(SECRET, name)).await
}

async fn is_kept(scene: &Scene, name: &str, expected: bool) {
    let fits = async || (finalizers(&secret(scene, name).await.unwrap()).contains(&KEPT) == expected).then_some(());
    until(&format!("Secret {name} is kept: {expected}"), fits).await;
}

async fn delete_secret(scene: &Scene, name: &str) {
    scene.api.call("DELETE", &scene.path_of(SECRET, name), None).await.unwrap();
}

async fn secret_gone(scene: &Scene, name: &str) {
    until("the Secret is gone", async || secret(scene, name).await.is_none().then_some(())).await;
}

fn tokens(scene: &Scene) -> Vec<String> {
    scene.backend.received().iter().map(|request| request.header("x-token").to_owned()).collect()
}

#[tokio::test]
async fn a_secret_outlives_the_last_object_that_needs_it_and_the_commands_say_why() {
    let scene = Scene::new().await;
    write_rule(&scene, "login");
    scene.create("a", json!({})).await;
    let plan = async || scene.epilogue(&format!("plan {}", scene.plugin_dir.display())).await;
    plan().await.says(0, &["/login, which does not exist"]);
    let _host = scene.start().await;
    scene.problem("/login: it does not exist, and objects need it").await;
    put_secret(&scene, "login", false).await;
    is_kept(&scene, "login", true).await;
    scene.all_is_well().await;
    scene.protected("b", json!({})).await;
    let ledger = scene.ledger("the claim", |ledger| ledger["secretClaims"].is_array()).await;
    assert_eq!(
        ledger["secretClaims"],
        json!([{"rule": "main", "name": "login", "apiVersion": "v1", "kind": "Secret", "namespaces": [scene.namespace]}])
    );

    delete_secret(&scene, "login").await;
    scene.problem("/login: it is being deleted, and live objects need it").await;
    scene
        .epilogue("explain secret/login -n NS")
        .await
        .says(0, &[&format!("{KEPT} (rule main)"), "configmap/a live", "explain configmap/a"]);
    scene.delete("a").await;
    scene.gone("a").await;
    scene.catch_up(json!({})).await;
    assert!(secret(&scene, "login").await.is_some());
    scene.api.call("DELETE", &scene.kind.path(&scene.namespace), None).await.unwrap();
    secret_gone(&scene, "login").await;
    assert_eq!((scene.list().await.len(), tokens(&scene)), (0, vec!["token-of-login".to_owned(); 3]));
    scene.all_is_well().await;
}

#[tokio::test]
async fn an_object_may_choose_only_a_labelled_secret_and_the_finalizer_follows_its_choice() {
    let scene = Scene::new().await;
    for (name, is_labelled) in [("first", true), ("second", true), ("private", false)] {
        put_secret(&scene, name, is_labelled).await;
    }
    write_rule(&scene, CHOSEN);
    scene.create("a", json!({"data": {"secret": "first"}})).await;
    scene
        .epilogue(&format!("plan {}", scene.plugin_dir.display()))
        .await
        .says(0, &["keep as a credential 1 secret/first"]);
    let _host = scene.start().await;
    is_kept(&scene, "first", true).await;
    scene.patch("a", json!({"data": {"secret": "second"}})).await;
    is_kept(&scene, "second", true).await;
    is_kept(&scene, "first", false).await;

    scene.patch("a", json!({"data": {"secret": "../other/secrets/x"}})).await;
    scene.problem("which is not a Secret's name").await;
    scene.patch("a", json!({"data": {"secret": "private"}})).await;
    scene.problem("/private: objects chose it, so it needs the label epilogue.dev/credential=true").await;
    scene.delete("a").await;
    scene.held("a", "stalled", "/private: the object chose it, so it needs the label").await;
    assert_eq!((tokens(&scene).len(), finalizers(&secret(&scene, "private").await.unwrap()).len()), (0, 0));
    put_secret(&scene, "private", true).await;
    scene.gone("a").await;
    assert_eq!(tokens(&scene), ["token-of-private"]);
}

#[tokio::test]
async fn a_watch_that_is_behind_frees_no_secret() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    put_secret(&scene, "login", false).await;
    write_rule(&scene, "login");
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    is_kept(&scene, "login", true).await;
    drop(host);
    delete_secret(&scene, "login").await;

    // The next host sees the Secret, and none of its users.
    let delay = gate.clone();
    scene.proxy.clear();
    scene
        .proxy
        .inject(move |request| request.path.starts_with("/api/v1/configmaps").then(|| Fault::Delay(delay.clone())));
    let _host = epilogue_tests::Host::spawn(&mut scene.host_command());
    scene.proxy.saw(3, "GET", "/secrets/login").await;
    assert!(secret(&scene, "login").await.is_some());
    gate.open();
    scene.delete("a").await;
    secret_gone(&scene, "login").await;
    assert_eq!(tokens(&scene), ["token-of-login"]);
}

#[tokio::test]
async fn the_finalizer_stays_for_a_removed_rule_and_goes_with_its_use() {
    let scene = Scene::new().await;
    put_secret(&scene, "login", false).await;
    write_rule(&scene, "login");
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    is_kept(&scene, "login", true).await;
    scene.write_rule("main", json!({}));
    is_kept(&scene, "login", false).await;
    scene.ledger("no claim", |ledger| ledger["secretClaims"].is_null()).await;

    write_rule(&scene, "login");
    is_kept(&scene, "login", true).await;
    scene.remove("main.yaml");
    host.logs("the rule is gone").await;
    scene.proxy.clear();
    delete_secret(&scene, "login").await;
    scene.proxy.saw(3, "GET", "/secrets/login").await;
    assert!(secret(&scene, "login").await.is_some());
    scene.epilogue("release --rule main --orphans --yes").await.says(0, &[]);
    secret_gone(&scene, "login").await;
}

#[tokio::test]
async fn release_all_frees_the_secrets_with_the_host_up_or_down() {
    let scene = Scene::new().await;
    put_secret(&scene, "login", true).await;
    write_rule(&scene, CHOSEN);
    scene.create("a", json!({"data": {"secret": "login"}})).await;
    for is_up in [true, false] {
        let mut host = scene.start().await;
        is_kept(&scene, "login", true).await;
        scene.has_finalizers("a", &[OURS]).await;
        if !is_up {
            host.terminate();
            host.exit().await;
        }
        scene.epilogue("release --all").await.says(0, &[&format!("secret/login live {KEPT}")]);
        scene.epilogue("release --all --yes").await.says(0, &[]);
        assert_eq!(
            [finalizers(&secret(&scene, "login").await.unwrap()), finalizers(&scene.get("a").await)].concat(),
            [""; 0]
        );
    }
}

#[tokio::test]
async fn a_secret_that_is_its_own_credential_does_not_wait_for_itself() {
    let mut scene = Scene::new().await;
    scene.kind = SECRET;
    scene.backend.always(Reply::status(503));
    write_rule(&scene, "login");
    let _host = scene.start().await;
    put_secret(&scene, "login", false).await;
    scene.has_finalizers("login", &[OURS]).await;
    scene.delete("login").await;
    scene.held("login", "retrying", "503").await;
    assert_eq!(finalizers(&scene.get("login").await), [OURS]);
    scene.backend.always(Reply::status(204));
    scene.gone("login").await;
    assert_eq!(tokens(&scene)[0], "token-of-login");
}

#[tokio::test]
async fn no_plugin_reaches_a_targets_secret() {
    let scene = Scene::new().await;
    for (name, is_labelled) in [("fixed", false), ("labelled", true), ("other", false)] {
        put_secret(&scene, name, is_labelled).await;
    }
    scene.write_rule("fixed", json!({"match": scene.labelled(), "allow": allow(&scene, "fixed")}));
    scene.write_rule("chosen", json!({"match": scene.labelled(), "allow": allow(&scene, CHOSEN)}));
    let calls = [
        call("get", "Secret", "fixed", Value::Null),
        call("get", "Secret", "labelled", Value::Null),
        call("patch", "Secret", "labelled", json!({"metadata": {"labels": null}})),
        call("delete", "Secret", "labelled", secret(&scene, "labelled").await.unwrap()["metadata"]["uid"].clone()),
        call("get", "Secret", "other", Value::Null),
        call("list", "Secret", "", Value::Null),
    ];
    let allow = json!({"http": [scene.grant(json!({}))], "kubernetes": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]});
    scene.write_puppet("main", json!({"calls": calls}), json!({"allow": allow}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    let results = &scene.reports(1).await[0]["results"];
    assert_eq!([0, 1, 2, 3].map(|index| &results[index]["error"]), ["ErrorKind::Denied"; 4], "{results}");
    let listed = &results[5]["ok"]["items"];
    assert_eq!(
        json!([results[4]["ok"]["metadata"]["name"], listed[0]["metadata"]["name"], listed[1]]),
        json!(["other", "other", null])
    );
}
