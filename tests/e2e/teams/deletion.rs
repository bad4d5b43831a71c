//! Rules, classes, namespaces and CRDs, deleted in any order.

use epilogue_tests::{ControlPlane, Fault, Gate, NAMESPACE, Reply, SECRET, Scene, finalizers, labelled};
use serde_json::json;

use super::{CLASS, CRDS, RULE, TEAM_RULE, Teams, condition, config_maps, path};

#[tokio::test]
async fn a_namespace_takes_its_rule_along_only_after_every_cleanup() {
    let (teams, _host) = Teams::at_work().await;
    let (gate, web) = (Gate::default(), path(TEAM_RULE, &teams.a, "web"));
    teams.backend.always(Reply::status(200).behind(&gate));
    for name in ["a", "b"] {
        teams.protected(&teams.a, name).await;
    }
    teams.delete(&path(NAMESPACE, "", &teams.a)).await;
    teams.says(&web, "Deleting", "it waits for the cleanup of 2 objects").await;
    gate.open();
    teams.gone(&path(NAMESPACE, "", &teams.a)).await;
    assert_eq!(teams.backend.lines().len(), 2);
}

#[tokio::test]
async fn a_namespace_that_is_deleted_while_the_host_is_down_waits_with_its_rule_and_its_secret() {
    let teams = Teams::new().await;
    let token = json!({"Token": {"targetSecretKeyRef": {"name": "login", "key": "token"}}});
    teams.class(json!({"allow": {"http": [teams.grant(json!({"headers": token}))]}})).await;
    teams.put_secret(&teams.a, "login", json!({"token": "the-teams-own"})).await;
    let (host, secret) = (teams.start().await, path(SECRET, &teams.a, "login"));
    let web = teams.rule(&teams.a, "web", json!({})).await;
    let target = teams.protected(&teams.a, "a").await;
    teams.has(&secret, &format!("credential.{}.epilogue.dev/in-use", teams.a)).await;
    drop(host);

    teams.delete(&path(NAMESPACE, "", &teams.a)).await;
    for path in [&web, &target, &secret] {
        teams.until(path, "is deleting", |object| object["metadata"]["deletionTimestamp"].is_string()).await;
    }
    let _host = teams.start().await;
    teams.gone(&path(NAMESPACE, "", &teams.a)).await;
    assert_eq!(teams.backend.received()[0].header("token"), "the-teams-own");
}

#[tokio::test]
async fn a_rule_that_its_namespace_deletes_first_waits_for_the_live_objects() {
    // With no namespace controller, the test chooses the order.
    let plane = ControlPlane::without_controllers().await.unwrap();
    let teams = Teams::of(Scene::on(&plane).await).await;
    teams.install_crds().await;
    teams.class(json!({})).await;
    let (host, web) = (teams.start().await, teams.rule(&teams.a, "web", json!({})).await);
    let target = teams.protected(&teams.a, "a").await;
    drop(host);
    teams.delete(&path(NAMESPACE, "", &teams.a)).await;
    teams.delete(&web).await;

    let _host = teams.start().await;
    teams.says(&web, "Deleting", "its namespace is being deleted, so it waits until its finalizer is off").await;
    teams.delete(&target).await;
    teams.gone(&web).await;
    assert_eq!(teams.backend.lines(), [format!("DELETE /{}/web/a", teams.a)]);
}

#[tokio::test]
async fn a_deleted_rule_finishes_its_cleanups_and_leaves_orphans_that_a_new_one_gets_back() {
    let (teams, host) = Teams::at_work().await;
    let (live, web) = (teams.protected(&teams.a, "live").await, path(TEAM_RULE, &teams.a, "web"));
    teams.backend.always(Reply::status(503));
    let pending = teams.doomed(&teams.a, "pending").await;
    teams.held(&pending, "retrying", "503").await;
    teams.delete(&web).await;
    teams.says(&web, "Deleting", "it waits for the cleanup of 1 object").await;
    teams.epilogue("explain namespacerule/web -n NS").await.says(0, &["it waits for the cleanup of 1 object"]);
    let late = teams.target(&teams.a, "late").await;
    teams.backend.always(Reply::status(200));
    teams.gone(&web).await;
    teams.gone(&pending).await;
    assert_eq!(finalizers(&teams.api.get(&late).await.unwrap()), [""; 0]);

    teams.status_says("", 1, &[&format!("{}/web {} 1 0", teams.a, teams.finalizer("web"))]).await;
    drop(host);
    let _host = teams.start().await;
    teams.delete(&live).await;
    teams.held(&live, "orphaned", "is gone or no longer covers this object").await;
    teams.rule(&teams.a, "web", json!({})).await;
    teams.gone(&live).await;
    assert_eq!(teams.backend.lines().pop().unwrap(), format!("DELETE /{}/web/live", teams.a));
    teams.status_says("", 0, &[]).await;
}

#[tokio::test]
async fn a_rule_that_cannot_lose_the_hosts_finalizer_says_so() {
    let (teams, _host) = Teams::at_work().await;
    let web = path(TEAM_RULE, &teams.a, "web");
    teams.proxy.inject(move |request| {
        (request.method == "PATCH" && request.path.contains("/namespacerules/web?")).then_some(Fault::Refuse(500))
    });
    teams.delete(&web).await;
    teams.says(&web, "Deleting", "cannot remove the host's finalizer").await;
    teams.status_says("", 1, &[&format!("NamespaceRule/{}/web: cannot remove the host's finalizer", teams.a)]).await;
    teams.proxy.heal();
    teams.gone(&web).await;
    teams.status_says("", 0, &[]).await;
}

#[tokio::test]
async fn a_deleted_rule_is_no_longer_offered_to_the_admission_policy() {
    let (teams, _host) = Teams::at_work().await;
    let plain = teams.apply(RULE, "", &teams.a, teams.plain_spec("plain", json!({}))).await;
    teams.backend.always(Reply::status(503));
    let pending = teams.target(&teams.a, "pending").await;
    teams.has(&pending, &format!("{0}.epilogue.dev/{0}", teams.a)).await;
    teams.ledger("that it adds", |ledger| ledger["rules"][&teams.a]["adding"] == true).await;
    teams.delete(&pending).await;
    teams.delete(&plain).await;
    teams.ledger("that it adds no more", |ledger| ledger["rules"][&teams.a]["adding"] == false).await;
    teams.status_says("", 0, &[&format!("{} Active http-call ok", teams.a)]).await;
}

#[tokio::test]
async fn a_rule_that_releases_waits_for_orphans_that_the_host_has_not_seen_yet() {
    let (teams, host) = Teams::at_work().await;
    let secrets = json!({"apiVersion": "v1", "kind": "Secret"});
    teams.ready(&teams.class(json!({"kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}, secrets]})).await).await;
    teams.rule(&teams.a, "web", json!({"match": [secrets]})).await;
    let secret = path(SECRET, &teams.a, "s");
    teams.create_other(SECRET, "s", json!({})).await;
    teams.has(&secret, &teams.finalizer("web")).await;
    drop(host);
    let web = teams.rule(&teams.a, "web", json!({"mode": "Release"})).await;
    teams.delete(&web).await;

    teams.proxy.inject(|request| request.path.starts_with("/api/v1/secrets?").then_some(Fault::Refuse(403)));
    let _host = teams.start().await;
    teams.says(&web, "Deleting", "so it waits until its finalizer is off").await;
    teams.proxy.heal();
    teams.gone(&web).await;
    assert_eq!(finalizers(&teams.api.get(&secret).await.unwrap()), [""; 0]);
}

#[tokio::test]
async fn a_rule_that_retires_goes_once_it_holds_nothing() {
    let (teams, host) = Teams::at_work().await;
    let live = teams.protected(&teams.a, "live").await;
    drop(host);
    let web = teams.rule(&teams.a, "web", json!({"mode": "Retire", "retire": {"confirm": "web"}})).await;
    teams.delete(&web).await;
    let _host = teams.start().await;
    teams.gone(&web).await;
    assert_eq!(finalizers(&teams.api.get(&live).await.unwrap()), [""; 0]);
    assert_eq!(teams.backend.lines(), [format!("DELETE /{}/web/live", teams.a)]);
}

#[tokio::test]
async fn a_deleted_class_takes_no_new_rule_and_outlives_those_that_it_has() {
    let (teams, host) = Teams::at_work().await;
    let class = path(CLASS, "", &teams.a);
    teams.delete(&class).await;
    teams.says(&class, "Deleting", "it waits for 2 NamespaceRules").await;
    let late = teams.rule(&teams.a, "late", json!({})).await;
    teams.says(&late, "Invalid", "is being deleted, and takes no new rules").await;
    drop(host);
    let _host = teams.start().await;
    teams.cleans(&teams.a, "a").await;
    for namespace in [&teams.a, &teams.b] {
        teams.delete(&path(TEAM_RULE, namespace, "web")).await;
    }
    teams.gone(&class).await;
    teams.says(&late, "Invalid", "there is no RuleClass").await;
    teams.ledger("no claim of a class", |ledger| ledger["classClaims"].is_null()).await;
}

#[tokio::test]
async fn a_narrowed_class_orphans_what_it_no_longer_covers_and_the_team_can_let_go() {
    let (teams, _host) = Teams::at_work().await;
    let secrets = json!({"apiVersion": "v1", "kind": "Secret"});
    teams.class(json!({"kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}, secrets]})).await;
    let web = teams.rule(&teams.a, "web", json!({"match": [config_maps(json!({})), secrets]})).await;
    let (secret, theirs) = (path(SECRET, &teams.a, "s"), teams.protected(&teams.b, "theirs").await);
    teams.create_other(SECRET, "s", json!({})).await;
    teams.has(&secret, &teams.finalizer("web")).await;

    teams.ready(&teams.class(json!({"namespaces": [teams.a]})).await).await;
    let narrowed = teams.says(&web, "Invalid", "allows only ConfigMap of v1; the last good version stays in use").await;
    assert_eq!(condition(&narrowed, "Stalled")["status"], "True");
    teams.cleans(&teams.a, "a").await;
    for orphan in [&secret, &theirs] {
        teams.delete(orphan).await;
        teams.held(orphan, "orphaned", "no longer covers").await;
    }
    let shut_out = path(TEAM_RULE, &teams.b, "web");
    teams.says(&shut_out, "Invalid", &format!("is not for namespace {}", teams.b)).await;
    teams.until(&shut_out, "counts its orphan", |rule| rule["status"]["orphans"] == 1).await;

    teams.rule(&teams.b, "web", json!({"mode": "Release"})).await;
    teams.gone(&theirs).await;
    teams.class(json!({"kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}, secrets]})).await;
    teams.gone(&secret).await;
    assert_eq!(teams.backend.lines(), ["a", "s"].map(|name| format!("DELETE /{}/web/{name}", teams.a)));
}

#[tokio::test]
async fn the_crds_can_come_late_and_their_deletion_waits_for_the_pending_cleanups() {
    let plane = ControlPlane::without_controllers().await.unwrap();
    let teams = Teams::of(Scene::on(&plane).await).await;
    let _host = teams.start().await;
    teams.status_says("", 1, &["cannot watch NamespaceRule", "`epilogue manifests crds` prints it"]).await;
    teams.install_crds().await;
    let (class, web) = (teams.class(json!({})).await, teams.rule(&teams.a, "web", json!({})).await);
    let plain = teams.apply(RULE, "", "plain", teams.plain_spec("plain", json!({}))).await;
    teams.ready(&plain).await;
    teams.backend.always(Reply::status(503));
    let [live, pending] = [teams.protected(&teams.a, "live").await, teams.protected(&teams.a, "pending").await];
    for target in [&live, &pending] {
        teams.has(target, &format!("{}.epilogue.dev/plain", teams.a)).await;
    }
    teams.delete(&pending).await;

    let crds = [CLASS, RULE, TEAM_RULE].map(|kind| format!("{CRDS}/{}.epilogue.dev", kind.plural));
    for crd in &crds {
        teams.delete(crd).await;
    }
    teams.says(&class, "Deleting", "it waits for 1 NamespaceRule").await;
    for rule in [&web, &plain] {
        teams.says(rule, "Deleting", "it waits for the cleanup of").await;
    }
    teams.backend.always(Reply::status(200));
    for path in crds.iter().chain([&pending]) {
        teams.gone(path).await;
    }
    let orphans = [format!("plain {}.epilogue.dev/plain 1 0", teams.a), format!("{} 1 0", teams.finalizer("web"))];
    teams.status_says("", 1, &["cannot watch Rule", &orphans[0], &orphans[1]]).await;
    teams.delete(&live).await;
    teams.held(&live, "orphaned", "is gone").await;
    teams.epilogue("release --all --yes").await.says(0, &["Released 1 object"]);
}

#[tokio::test]
async fn release_all_frees_the_rule_objects_too() {
    let (teams, _host) = Teams::at_work().await;
    let plain = teams.apply(RULE, "", &teams.a, teams.plain_spec("plain", json!({}))).await;
    teams.ready(&plain).await;
    teams.create("a", labelled()).await;
    teams.has(&teams.path("a"), &teams.finalizer("web")).await;
    let web = path(TEAM_RULE, &teams.b, "web");
    let all = [teams.path("a"), teams.protected(&teams.b, "b").await, plain, path(CLASS, "", &teams.a), web.clone()];

    teams.epilogue("release --all --yes").await.says(0, &["Released 6 objects"]);
    teams.says(&web, "Halted", "`epilogue release` has stopped the host").await;
    for path in &all {
        assert_eq!(finalizers(&teams.api.get(path).await.unwrap()), [""; 0], "{path}");
    }
    assert_eq!(teams.backend.lines(), [""; 0]);
}
