//! A test for each row of `docs/guarantees.md#what-a-team-cannot-do`.

use epilogue_tests::{Build, Gate, NAMESPACE, Reply, SECRET, finalizers};
use serde_json::{Value, json};

use super::{CLASS, RULE, TEAM_RULE, Teams, config_maps, path};
use crate::install::admin::items;

#[tokio::test]
async fn a_team_reaches_no_object_outside_its_namespace() {
    let teams = Teams::new().await;
    teams.write("puppet.wasm", Build::guest("puppet"));
    let reads = json!({"apiGroups": ["", "epilogue.dev"], "resources": ["*"], "verbs": ["get", "list"]});
    teams.class(json!({"plugin": "puppet", "allow": {"http": [teams.grant(json!({}))], "kubernetes": [reads]}})).await;
    let (_host, theirs) = (teams.start().await, teams.target(&teams.b, "theirs").await);
    let wide = teams.rule(&teams.a, "wide", json!({"match": [config_maps(json!({"namespaces": [teams.b]}))]})).await;
    teams.says(&wide, "Invalid", "spec.match[0].namespaces: unknown field").await;

    let get = |api_version, kind, namespace, name| json!({"kube": {"verb": "get", "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name}});
    let calls = [
        get("v1", "ConfigMap", &teams.a, "a"),
        get("v1", "ConfigMap", &teams.b, "theirs"),
        get("epilogue.dev/v1", "NamespaceRule", &teams.a, "web"),
    ];
    teams.rule(&teams.a, "web", json!({"config": {"report": teams.url("/report"), "calls": calls}})).await;
    teams.doomed(&teams.a, "a").await;
    let results = teams.reports(1).await[0].to_string();
    assert!(results.contains(&format!("does not allow get on configmaps in namespace {}", teams.b)), "{results}");
    assert!(results.contains("may not touch a NamespaceRule"), "{results}");

    // Nor does its rule speak for a finalizer of that name elsewhere.
    let copy = json!({"metadata": {"finalizers": [teams.finalizer("web")]}});
    assert_eq!(finalizers(&teams.api.get(&theirs).await.unwrap()), [""; 0]);
    teams.api.call("PATCH", &theirs, Some(&copy)).await.unwrap();
    teams.says(&teams.rule(&teams.a, "web", json!({"mode": "Release", "config": {}})).await, "Releasing", "").await;
    teams.delete(&theirs).await;
    teams.held(&theirs, "orphaned", &format!("rule {}/web is gone", teams.b)).await;
}

#[tokio::test]
async fn a_team_matches_no_kind_that_its_class_does_not_list() {
    let (teams, host) = Teams::at_work().await;
    let secrets = json!({"match": [{"apiVersion": "v1", "kind": "Secret"}]});
    teams.create_other(SECRET, "s", json!({})).await;
    let (new, web) =
        (teams.rule(&teams.a, "new", secrets.clone()).await, teams.rule(&teams.a, "web", secrets.clone()).await);
    for rule in [&new, &web] {
        teams.says(rule, "Invalid", "spec.match[0].kind: class").await;
    }
    // Not through a forged last good version either.
    drop(host);
    let forged =
        json!({"status": {"inForce": {"standing": "working", "spec": teams.rule_spec(&teams.a, "new", secrets)}}});
    teams.api.call("PATCH", &format!("{new}/status"), Some(&forged)).await.unwrap();
    let _host = teams.start().await;
    teams.until(&new, "has nothing in force", |rule| rule["status"]["inForce"].is_null()).await;
    teams.cleans(&teams.a, "a").await;
    assert!(!teams.proxy.received().iter().any(|request| request.path.contains("/secrets")));
}

#[tokio::test]
async fn a_team_cannot_leave_its_grants_or_keep_one_by_breaking_its_rule() {
    let (teams, _host) = Teams::at_work().await;
    teams.ready(&teams.rule(&teams.a, "web", json!({"config": teams.config(&teams.b, "web")})).await).await;
    teams.held(&teams.doomed(&teams.a, "a").await, "stalled", "the rule does not allow DELETE").await;

    let broken = teams.rule(&teams.b, "web", json!({"config": {"method": 7}})).await;
    teams.says(&broken, "Invalid", "the last good version stays in use").await;
    let elsewhere = teams.grant(json!({"url": teams.url("/elsewhere/")}));
    teams.ready(&teams.class(json!({"allow": {"http": [elsewhere]}})).await).await;
    let held = teams.doomed(&teams.b, "b").await;
    teams.held(&held, "stalled", "the rule does not allow DELETE").await;

    teams.class(json!({"config": teams.config("{{ object.metadata.namespace }}", "fixed")})).await;
    teams.held(&held, "stalled", "fixes the config, so remove this one").await;
    assert_eq!(teams.backend.lines(), [""; 0]);
    teams.rule(&teams.b, "web", json!({"config": null})).await;
    teams.gone(&held).await;
    assert_eq!(teams.backend.lines(), [format!("DELETE /{}/fixed/b", teams.b)]);
}

#[tokio::test]
async fn a_team_reads_no_credential() {
    const TOKEN: &str = "hunter2-of-the-class";
    let (teams, _host) = Teams::at_work().await;
    teams.put_secret(&teams.host_namespace, "login", json!({"token": TOKEN})).await;
    let headers = json!({"X-Login": {"secretKeyRef": {"name": "login", "key": "token"}}});
    teams.ready(&teams.class(json!({"allow": {"http": [teams.grant(json!({"headers": headers}))]}})).await).await;
    teams.backend.answer(|request| Reply::status(403).body(format!("{} is not welcome", request.header("x-login"))));
    let held = teams.doomed(&teams.a, "a").await;
    let mut seen = vec![teams.held(&held, "stalled", "[redacted] is not welcome").await];

    let nosy = teams
        .rule(&teams.a, "nosy", json!({"config": {"method": "DELETE", "url": teams.url("/{{ allow.http }}")}}))
        .await;
    seen.push(teams.says(&nosy, "Invalid", "names `allow`, but the variables are").await);

    // The plugin quotes what it refuses.
    let class = teams.class(json!({"config": {"method": "DELETE", "url": teams.url("/"), "interval": TOKEN}})).await;
    teams.says(&class, "Invalid", TOKEN).await;
    seen.push(teams.held(&held, "stalled", "tells an administrator why").await);
    seen.push(teams.says(&path(TEAM_RULE, &teams.a, "web"), "Invalid", "tells an administrator why").await);
    seen.push(teams.api.get(&format!("/api/v1/namespaces/{}/events", teams.a)).await.unwrap());
    assert!(!Value::from(seen).to_string().contains(TOKEN));
}

#[tokio::test]
async fn a_team_takes_over_no_finalizer_or_ledger_entry() {
    let (teams, host) = Teams::at_work().await;
    let former = json!({"finalizer": {"formerNames": [teams.finalizer("old")]}});
    teams.write("web.json", teams.document(RULE, "web", teams.plain_spec("plain", former)).to_string());
    let (ours, theirs) = (teams.protected(&teams.a, "a").await, teams.protected(&teams.b, "b").await);
    let plain = format!("{}.epilogue.dev/web", teams.a);
    teams.has(&ours, &plain).await;
    let before = teams.ledger("the rule", |ledger| ledger["rules"]["web"].is_object()).await;

    let old = teams.rule(&teams.a, "old", json!({})).await;
    teams.says(&old, "Invalid", "an administrator's rule uses").await;
    teams.rule(&teams.a, "web", json!({"mode": "Release"})).await;
    teams.until(&ours, "has only the administrator's finalizer", |object| finalizers(object) == [&plain]).await;
    // Names that differ only in their last letter stay apart.
    let long = |last| format!("{}{last}", "n".repeat(62));
    for last in ['a', 'b'] {
        teams.rule(&teams.b, &long(last), json!({})).await;
        teams.has(&theirs, &teams.finalizer(&long(last))).await;
    }

    drop(host);
    let _host = teams.start().await;
    let after = teams.ledger("anything", |_| true).await;
    assert_eq!([&after["rules"], &after["claims"]], [&before["rules"], &before["claims"]]);
    teams.has(&theirs, &teams.finalizer("web")).await;
    teams.delete(&ours).await;
    teams.gone(&ours).await;
    assert_eq!(teams.backend.lines(), ["DELETE /plain/a"]);
}

#[tokio::test]
async fn a_team_adds_nothing_to_the_ledger_or_to_the_metrics_labels() {
    let (teams, host) = Teams::at_work().await;
    teams.ready(&teams.class(json!({"maxRules": 5})).await).await;
    let stored = async || {
        let mut ledger = teams.ledger("the limit", |ledger| ledger["classes"][&teams.a]["spec"]["maxRules"] == 5).await;
        ledger["host"]["heartbeat"].take();
        ledger
    };
    let before = stored().await;
    let failing = json!({"match": [config_maps(json!({"when": "object.nothing"}))]});
    for number in 0..8 {
        teams.rule(&teams.a, &format!("many-{number}"), failing.clone()).await;
    }
    teams.create("made-up", json!({"metadata": {"finalizers": [teams.finalizer("made-up")]}})).await;
    teams.protected(&teams.a, "a").await;
    teams.says(&path(TEAM_RULE, &teams.a, "many-7"), "Invalid", "allows 5 rules in a namespace").await;
    let large = teams.rule(&teams.b, "large", json!({"config": {"body": "a".repeat(1 << 20)}})).await;
    teams.says(&large, "Invalid", "spec: is over the limit of 16 KiB").await;

    host.exports(&format!("epilogue_failing_objects{{rule=\"class:{}\",cause=\"match\"}}", teams.a), |count| {
        count == 4.0
    })
    .await;
    host.exports("epilogue_orphaned_objects{rule=\"class:-\"}", |count| count == 1.0).await;
    let metrics = host.get("/metrics").await;
    assert!(["many-", "made-up", "/web"].iter().all(|name| !metrics.contains(name)), "{metrics}");
    assert_eq!(stored().await, before);
}

#[tokio::test]
async fn many_rules_and_a_backend_that_hangs_hold_up_no_other_team() {
    let (teams, _host) = Teams::at_work().await;
    teams.ready(&teams.class(json!({"limits": {"concurrency": 3, "timeout": "10m"}})).await).await;
    let (never, theirs) = (Gate::default(), format!("/{}/", teams.b));
    teams.backend.answer(move |request| {
        if request.path.starts_with(&theirs) { Reply::status(200) } else { Reply::status(200).behind(&never) }
    });
    for number in 0..10 {
        teams.ready(&teams.rule(&teams.a, &format!("more-{number}"), json!({})).await).await;
    }
    for number in 0..5 {
        teams.doomed(&teams.a, &format!("hangs-{number}")).await;
    }
    teams.backend.in_flight(3).await;
    teams.cleans(&teams.b, "b").await;
    assert_eq!(teams.backend.lines().len(), 4);
}

#[tokio::test]
async fn costly_cel_holds_up_no_other_team_and_no_command() {
    let (teams, _host) = Teams::at_work().await;
    // It would wait behind the costly rules, and `status` would rightly say that its objects lack the finalizer.
    let plain = path(TEAM_RULE, &teams.a, "web");
    teams.delete(&plain).await;
    teams.gone(&plain).await;
    let list = json!(Vec::from_iter(0..35));
    let costly = format!("{list}.exists(a, {list}.exists(b, {list}.exists(c, false)))");
    let entries: Vec<_> =
        (0..7).map(|_| config_maps(json!({"when": costly}))).chain([config_maps(json!({}))]).collect();
    for number in 0..10 {
        teams.ready(&teams.rule(&teams.a, &format!("costly-{number}"), json!({"match": entries})).await).await;
    }
    // Judging all of these would take far longer than the test may wait.
    for number in 0..200 {
        teams.target(&teams.a, &format!("slow-{number:03}")).await;
    }
    teams.cleans(&teams.b, "b").await;
    teams.ready(&teams.rule(&teams.b, "new", json!({})).await).await;
    teams.status_says("", 0, &[]).await;
    assert_eq!(finalizers(&teams.get("slow-199").await), [""; 0]);
}

#[tokio::test]
async fn broken_rules_do_not_make_the_status_of_the_cluster_unreadable() {
    let (teams, _host) = Teams::at_work().await;
    let noise = json!({"config": {"\u{1b}[2J\n".repeat(50): 1}});
    let mut last = String::new();
    for team in 0..15 {
        let namespace = format!("{}-{team}", teams.a);
        teams.create_other(NAMESPACE, &namespace, json!({})).await;
        last = teams.rule(&namespace, "web", json!({})).await;
        teams.rule(&teams.a, &format!("broken-{team}"), noise.clone()).await;
    }
    teams.says(&last, "Invalid", "is not for namespace").await;
    teams.until(&path(CLASS, "", &teams.a), "counts the rules", |class| class["status"]["rules"] == 17).await;
    let calm = teams.status_says("", 0, &["15 of 16", "and 6 more namespaces"]).await.stdout;
    assert!(calm.lines().count() < 25 && !calm.contains('\u{1b}'), "{calm}");
    teams.status_says("-n NS", 1, &[&format!("rule {}/broken-14: spec.config", teams.a)]).await;

    let made_up: Vec<_> = (0..50).map(|number| teams.finalizer(&format!("made-up-{number}"))).collect();
    teams.create("a", json!({"metadata": {"finalizers": made_up}})).await;
    teams.delete(&teams.path("a")).await;
    let busy = teams.status_says("", 1, &["and 47 more rows"]).await.stdout;
    assert!(busy.lines().count() < 40, "{busy}");
    let all = teams.epilogue("status -o json").await.json();
    assert_eq!(
        (items(&all["held"]).count(), items(&all["teams"]).count(), items(&all["problems"]).count()),
        (50, 17, 0)
    );
}
