//! The CRDs, the status, and cluster objects as a source of rules.

use epilogue_tests::{
    CONFIG_MAP, Fault, Host, Ran, Reply, finalizers, labelled, repository_file, until, until_compiled,
};
use serde_json::{Value, json};

use super::{CLASS, RULE, TEAM_RULE, Teams, condition, config_maps, merged, path};
use crate::install::admin::{Admin, attempt, text, with};

impl Teams {
    /// The spec of an administrator's rule, whose requests begin with `/tag`.
    pub fn plain_spec(&self, tag: &str, changes: Value) -> Value {
        let mut rule: Value = self.scene.rule(tag, merged(json!({"match": self.labelled()}), changes)).parse().unwrap();
        rule["spec"].take()
    }

    /// Returns the request that cleaned up for a new object under the administrator's rule.
    async fn plain_cleanup(&self, name: &str) -> String {
        self.create(name, labelled()).await;
        self.has(&self.path(name), &format!("{0}.epilogue.dev/{0}", self.a)).await;
        self.delete(&self.path(name)).await;
        self.gone(&self.path(name)).await;
        self.backend.lines().pop().unwrap()
    }
}

#[tokio::test]
async fn the_committed_crds_are_those_of_the_types() {
    let printed = Ran::from(with(Host::command(), "manifests crds")).await.stdout;
    let advice = "run `epilogue manifests crds > deploy/chart/files/crds.yaml`";
    assert!(printed == repository_file("deploy/chart/files/crds.yaml"), "{advice}");
}

#[tokio::test]
async fn a_rule_object_works_like_a_file_and_kubectl_can_tell() {
    let (teams, admin) = (Teams::new().await, Admin::of_shared_cluster().await);
    let (name, rule) = (&teams.a, teams.apply(RULE, "", &teams.a, teams.plain_spec("one", json!({}))).await);
    let unread = teams.api.get(&rule).await.unwrap();
    assert_eq!(
        (&unread["status"]["observedGeneration"], &condition(&unread, "Ready")["status"]),
        (&json!(-1), &json!("Unknown"))
    );

    let _host = teams.start().await;
    admin.run(&format!("kubectl wait --for=condition=Ready rule/{name} --timeout=60s")).await;
    assert_eq!(teams.plain_cleanup("a").await, "DELETE /one/a");
    teams.create("b", labelled()).await;
    let counted =
        teams.until(&rule, "counts b", |rule| rule["status"]["protected"] == 1 && rule["status"]["held"] == 0).await;
    assert!(
        text(&counted["status"]["pluginDigest"]).starts_with("sha256:")
            && condition(&counted, "Stalled")["status"] == "False"
    );
    let table = admin.run(&format!("kubectl get rule {name}")).await.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        table.starts_with(&format!(
            "NAME PLUGIN READY REASON PROTECTED HELD AGE MESSAGE {name} http-call True Working 1 0"
        )),
        "{table}"
    );
    let explained = until("kubectl knows the kind", async || {
        attempt(admin.command("kubectl explain nsrule.spec.class"), "").await.ok()
    })
    .await;
    assert!(explained.contains("The name of a RuleClass"), "{explained}");

    let misspelt = json!({"match": [teams.entry(json!({"labelSelecter": "clean=yes"}))]});
    teams.apply(RULE, "", name, teams.plain_spec("two", misspelt)).await;
    let broken =
        teams.says(&rule, "Invalid", "did you mean `labelSelector`?; the last good version stays in use").await;
    assert_eq!([&condition(&broken, "Ready")["status"], &condition(&broken, "Stalled")["status"]], ["False", "True"]);
    teams.status_says("", 1, &[&format!("Rule/{name}: spec.match[0].labelSelecter")]).await;
    assert_eq!(teams.plain_cleanup("c").await, "DELETE /one/c");

    teams.apply(RULE, "", name, teams.plain_spec("three", json!({}))).await;
    teams.ready(&rule).await;
    assert_eq!(teams.plain_cleanup("d").await, "DELETE /three/d");
    teams.status_says("", 0, &[]).await;
}

#[tokio::test]
async fn the_api_server_refuses_what_it_can_tell_by_itself() {
    let teams = Teams::new().await;
    let (rule, class, plain) = (
        |changes| teams.rule_spec("a", "web", changes),
        |changes| teams.class_spec(changes),
        |changes| teams.plain_spec("a", changes),
    );
    let both = json!({"url": "https://a.example", "methods": ["GET"], "auth": {"oauth2": {"tokenUrl": "a"}, "login": {"url": "a", "token": "a"}}});
    for (kind, name, spec, why) in [
        (TEAM_RULE, "a".repeat(64), rule(json!({})), "at most 63 characters"),
        (TEAM_RULE, "web".into(), rule(json!({"mode": "Retire"})), "set retire.confirm"),
        (
            TEAM_RULE,
            "web".into(),
            rule(json!({"mode": "Retire", "retire": {"confirm": "other"}})),
            "set retire.confirm",
        ),
        (TEAM_RULE, "web".into(), rule(json!({"mode": "Off"})), "Unsupported value"),
        (TEAM_RULE, "web".into(), rule(json!({"class": null})), "spec.class: Required"),
        (TEAM_RULE, "web".into(), rule(json!({"match": []})), "at least 1 items"),
        (
            TEAM_RULE,
            "web".into(),
            rule(json!({"match": [config_maps(json!({"labelSelector": ""}))]})),
            "at least 1 chars",
        ),
        (TEAM_RULE, "web".into(), rule(json!({"allow": {}})), "unknown field"),
        (CLASS, "c".into(), class(json!({"maxRules": 101})), "less than or equal to 100"),
        (CLASS, "c".into(), class(json!({"limits": {"timeout": "30"}})), "should match"),
        (RULE, "r".into(), plain(json!({"after": [{}]})), "exactly one of rule, finalizer"),
        (RULE, "r".into(), plain(json!({"allow": {"http": [both]}})), "exactly one of aws, oauth2, login"),
    ] {
        let create = format!("{}?dryRun=All&fieldValidation=Strict", kind.path(&teams.a));
        let refusal =
            teams.api.call("POST", &create, Some(&teams.document(kind, &name, spec))).await.unwrap_err().to_string();
        assert!(refusal.contains(why), "{why}: {refusal}");
    }
}

#[tokio::test]
async fn every_example_rule_is_stored_as_it_is_written() {
    let teams = Teams::new().await;
    let pages = ["docs/recipes.md", "docs/resources.md", "docs/rules.md", "README.md"].map(repository_file);
    let blocks = pages.iter().flat_map(|page| page.split("```").filter_map(|block| block.strip_prefix("yaml\n")));
    let rules: Vec<_> =
        blocks.flat_map(crate::install::admin::documents).filter(|rule| rule["kind"] == "Rule").collect();
    assert!(rules.len() > 5);
    for rule in rules {
        let create = format!("{}?dryRun=All&fieldValidation=Strict", RULE.path(""));
        assert_eq!(teams.api.call("POST", &create, Some(&rule)).await.unwrap()["spec"], rule["spec"]);
    }
}

#[tokio::test]
async fn of_a_file_and_an_object_with_one_name_the_one_that_was_running_stays() {
    let teams = Teams::new().await;
    let file =
        |tag| teams.write("rule.json", teams.document(RULE, &teams.a, teams.plain_spec(tag, json!({}))).to_string());
    file("file");
    let host = teams.start().await;
    let rule = teams.apply(RULE, "", &teams.a, teams.plain_spec("object", json!({}))).await;
    teams.says(&rule, "Invalid", "is already defined at rule.json:1").await;
    teams.status_says("", 1, &["is already defined at rule.json:1"]).await;
    assert_eq!(teams.plain_cleanup("a").await, "DELETE /file/a");
    drop(host);
    let host = teams.start().await;
    assert_eq!(teams.plain_cleanup("b").await, "DELETE /file/b");

    teams.remove("rule.json");
    teams.ready(&rule).await;
    file("again");
    teams
        .status_says("", 1, &[&format!("rule.json:1: metadata.name: {0} is already defined at Rule/{0}", teams.a)])
        .await;
    drop(host);
    let _host = teams.start().await;
    assert_eq!(teams.plain_cleanup("c").await, "DELETE /object/c");
}

#[tokio::test]
async fn a_status_is_written_only_when_it_changes() {
    let (teams, host) = Teams::at_work().await;
    let (web, class) = (path(TEAM_RULE, &teams.a, "web"), path(CLASS, "", &teams.a));
    teams.protected(&teams.a, "a").await;
    teams.until(&web, "counts a", |rule| rule["status"]["protected"] == 1).await;
    teams.until(&class, "counts a", |class| class["status"]["protected"] == 1 && class["status"]["rules"] == 2).await;
    drop(host);
    teams.proxy.clear();

    // A count is written only after the other team's would have been.
    let _host = teams.start().await;
    teams.protected(&teams.b, "b").await;
    teams.until(&path(TEAM_RULE, &teams.b, "web"), "counts b", |rule| rule["status"]["protected"] == 1).await;
    assert_eq!([teams.proxy.methods(&web), teams.proxy.methods(&format!("{web}/status"))], [[""; 0]; 2]);
}

#[tokio::test]
async fn changing_a_teams_rule_lists_only_its_namespace() {
    let (teams, _host) = Teams::at_work().await;
    teams.create("a", json!({"data": {"tier": "gold"}})).await;
    teams.create("b", json!({"data": {"tier": "tin"}})).await;
    teams.proxy.clear();
    // It reads more than the metadata, which the shared watch does not have.
    let gold = json!({"apiVersion": "v1", "kind": "ConfigMap", "when": "object.?data.?tier.orValue('') == 'gold'"});
    teams.ready(&teams.rule(&teams.a, "web", json!({"match": [gold]})).await).await;
    teams.has(&teams.path("a"), &teams.finalizer("web")).await;
    assert_eq!(finalizers(&teams.get("b").await), [""; 0]);
    teams.patch("b", json!({"data": {"tier": "gold"}})).await;
    teams.has(&teams.path("b"), &teams.finalizer("web")).await;

    // A watch that is renewed first asks for one object.
    let is_a_list =
        |path: &String| path.contains("/configmaps?") && path.contains("limit=") && !path.ends_with("limit=1");
    let lists: Vec<_> = teams.proxy.received().into_iter().map(|request| request.path).filter(is_a_list).collect();
    assert!(!lists.is_empty() && lists.iter().all(|list| list.starts_with(&CONFIG_MAP.path(&teams.a))), "{lists:?}");
}

#[tokio::test]
async fn a_teams_last_good_version_outlasts_a_restart_and_obeys_a_new_mode() {
    let (teams, host) = Teams::at_work().await;
    let broken = json!({"config": {"method": "DELETE", "url": "{{ object"}});
    let web = teams.rule(&teams.a, "web", broken.clone()).await;
    teams.says(&web, "Invalid", "spec.config.url: a {{ is never closed").await;
    drop(host);
    let _host = teams.start().await;
    teams.cleans(&teams.a, "a").await;

    let live = teams.protected(&teams.a, "live").await;
    teams.rule(&teams.a, "web", merged(broken, json!({"mode": "Retire", "retire": {"confirm": "web"}}))).await;
    teams.until(&web, "is paused", |rule| rule["status"]["inForce"]["spec"]["mode"] == "Paused").await;
    teams.held(&teams.doomed(&teams.a, "b").await, "paused", "mode Paused").await;
    teams.has(&live, &teams.finalizer("web")).await;
    assert_eq!(teams.backend.lines().len(), 1);
}

#[tokio::test]
async fn an_edit_that_only_the_plugin_refuses_changes_nothing_but_the_mode() {
    let (teams, _host) = Teams::at_work().await;
    let web = teams.rule(&teams.a, "web", json!({"mode": "Paused"})).await;
    teams.says(&web, "Paused", "").await;
    let held = teams.doomed(&teams.a, "a").await;
    let refused = json!({"config": {"method": 7}, "skipWhen": "true"});
    teams.rule(&teams.a, "web", refused.clone()).await;
    teams.says(&web, "Invalid", "the last good version stays in use").await;
    teams.gone(&held).await;
    assert_eq!(teams.backend.lines(), [format!("DELETE /{}/web/a", teams.a)]);

    teams.rule(&teams.a, "web", merged(refused, json!({"mode": "Retire", "retire": {"confirm": "web"}}))).await;
    teams.until(&web, "is paused", |rule| rule["status"]["inForce"]["spec"]["mode"] == "Paused").await;
    teams.held(&teams.doomed(&teams.a, "b").await, "paused", "mode Paused").await;
}

#[tokio::test]
async fn an_edit_is_not_ready_while_its_plugin_is_on_the_way() {
    let (teams, _host) = Teams::at_work().await;
    let plain = teams.apply(RULE, "", &teams.a, teams.plain_spec("one", json!({}))).await;
    teams.ready(&plain).await;
    // A registry that accepts the connection, and never answers.
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let slow = json!({"plugin": format!("oci://{}/slow@sha256:{}", registry.local_addr().unwrap(), "0".repeat(64))});
    let class = format!("{}-slow", teams.a);
    teams.says(&teams.apply(CLASS, "", &class, teams.class_spec(slow.clone())).await, "Loading", "").await;
    let web = teams.rule(&teams.a, "web", json!({"class": class, "mode": "Release"})).await;
    teams.apply(RULE, "", &teams.a, teams.plain_spec("two", slow)).await;
    for rule in [&plain, &web] {
        teams.says(rule, "Loading", "its plugin is being fetched").await;
    }
    assert_eq!(teams.api.get(&web).await.unwrap()["status"]["inForce"]["spec"]["mode"], "Paused");
}

#[tokio::test]
async fn an_edit_that_no_host_has_read_makes_no_orphans() {
    let (teams, host) = Teams::at_work().await;
    let secrets = json!({"apiVersion": "v1", "kind": "Secret"});
    teams.ready(&teams.class(json!({"kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}, secrets]})).await).await;
    teams.protected(&teams.a, "a").await;
    drop(host);
    let misspelt = config_maps(json!({"kind": "ConfigMapp"}));
    teams.rule(&teams.a, "web", json!({"match": [misspelt, secrets]})).await;
    teams.epilogue("release --all --orphans --yes").await.says(0, &["nothing to release"]);
}

#[tokio::test]
async fn a_class_in_a_file_that_breaks_goes_on_protecting_after_a_restart() {
    let teams = Teams::new().await;
    let write =
        |changes| teams.write("class.json", teams.document(CLASS, &teams.a, teams.class_spec(changes)).to_string());
    write(json!({}));
    let host = teams.start().await;
    let web = teams.rule(&teams.a, "web", json!({})).await;
    teams.ready(&web).await;
    write(json!({"limit": {}}));
    teams.status_says("", 1, &["class.json:1: spec.limit: unknown field"]).await;
    teams.cleans(&teams.a, "a").await;

    drop(host);
    let _host = teams.start().await;
    let held = teams.doomed(&teams.a, "b").await;
    teams.held(&held, "stalled", "cannot run; `epilogue status` tells an administrator why").await;
    teams.says(&web, "Invalid", "it protects objects, and cannot clean up").await;
    write(json!({}));
    teams.gone(&held).await;
}

#[tokio::test]
async fn what_the_host_cannot_do_shows_in_the_rules_status() {
    let (teams, _host) = Teams::at_work().await;
    let web = path(TEAM_RULE, &teams.a, "web");
    let refuse = |path: String| {
        teams.proxy.inject(move |request| {
            (request.method == "PATCH" && request.path.contains(&path)).then_some(Fault::Refuse(403))
        })
    };
    refuse(teams.path("a"));
    teams.target(&teams.a, "a").await;
    let failing = teams.says(&web, "Failing", "cannot be protected or unprotected, such as ConfigMap").await;
    assert_eq!(condition(&failing, "Reconciling")["status"], "True");
    teams.status_says("", 1, &[&format!("rule class:{}: 1 object cannot be protected", teams.a)]).await;
    teams.ready(&path(TEAM_RULE, &teams.b, "web")).await;

    refuse("/namespacerules/web/status".to_owned());
    teams.status_says("", 1, &["cannot update a rule object, such as NamespaceRule/"]).await;
    teams.proxy.heal();
    teams.ready(&web).await;

    teams.backend.always(Reply::status(403));
    teams.delete(&teams.path("a")).await;
    let stuck = teams.until(&web, "counts a as stuck", |rule| rule["status"]["stuck"] == 1).await;
    assert_eq!((&stuck["status"]["held"], &condition(&stuck, "Ready")["status"]), (&json!(1), &json!("True")));
}

#[tokio::test]
async fn a_last_good_version_outlasts_a_restart_in_which_the_plugin_comes_late() {
    let teams = Teams::new().await;
    // Over 1 MiB, so that it is loaded in the background.
    let padding = [&[0, 0x82, 0x80, 0x80, 0x01, 1, b'p'][..], &vec![0; 2 << 20]].concat();
    teams.write("large.wasm", [epilogue_tests::Build::guest("http-call"), padding].concat());
    let class = teams.class(json!({"plugin": "large"})).await;
    let host = Host::spawn(teams.host_command().args(["--cluster-rules", "--instance", &teams.a]));
    let is_ready = |class: &Value| condition(class, "Ready")["status"] == "True";
    until_compiled("the class is ready", async || teams.api.get(&class).await.filter(is_ready)).await;
    teams.ready(&teams.rule(&teams.a, "web", json!({})).await).await;
    let web = teams.rule(&teams.a, "web", json!({"config": {"method": 7}})).await;
    teams.says(&web, "Invalid", "the last good version stays in use").await;
    drop(host);
    let host = teams.start().await;
    teams.cleans(&teams.a, "a").await;

    drop(host);
    teams.rule(&teams.a, "web", json!({"config": {"method": 7}, "mode": "Retire", "retire": {"confirm": "web"}})).await;
    let _host = teams.start().await;
    let in_force = &teams.says(&web, "Invalid", "the last good version stays in use").await["status"]["inForce"];
    assert_eq!([&in_force["spec"]["mode"], &in_force["spec"]["config"]["method"]], ["Paused", "DELETE"]);
}

#[tokio::test]
async fn a_rule_that_no_host_reads_any_more_does_not_look_well() {
    let (teams, host) = Teams::at_work().await;
    let relabel = json!({"metadata": {"labels": {"epilogue.dev/instance": "typo"}}});
    let web = path(TEAM_RULE, &teams.a, "web");
    teams.api.call("PATCH", &web, Some(&relabel)).await.unwrap();
    let left = teams.until(&web, "is unread", |rule| condition(rule, "Ready")["status"] == "Unknown").await;
    assert_eq!(finalizers(&left), [""; 0]);

    // A rule that the next host will run has no orphans.
    drop(host);
    teams.rule(&teams.a, "new", json!({})).await;
    teams.create("a", json!({"metadata": {"finalizers": [teams.finalizer("new")]}})).await;
    teams.epilogue("release --all --orphans").await.says(0, &["nothing to release"]);

    for (flags, unread) in
        [(format!("--cluster-rules -n {}", teams.a), "1 rule object"), (String::new(), "3 rule objects")]
    {
        let _host = Host::spawn(&mut with(teams.host_command(), &format!("--instance {} {flags}", teams.a)));
        teams.status_says("", 1, &[unread, "cannot be deleted"]).await;
        teams.has(&path(TEAM_RULE, &teams.a, "new"), &format!("rule.{}.epilogue.dev/in-use", teams.a)).await;
    }
}

#[tokio::test]
async fn status_finds_a_teams_objects_that_lack_the_finalizer_before_the_host_knows() {
    let (teams, _host) = Teams::at_work().await;
    let never = epilogue_tests::Gate::default();
    let target = teams.path("a");
    teams.proxy.inject(move |request| request.path.contains(&target).then(|| Fault::Delay(never.clone())));
    teams.target(&teams.a, "a").await;
    teams.status_says("", 1, &[&format!("the host has not added {}", teams.finalizer("web"))]).await;
}
