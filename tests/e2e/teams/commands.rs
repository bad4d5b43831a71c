//! The commands, for an administrator and for a team that has only its own namespace.

use epilogue_tests::{Fault, Gate, Host, Kind, Ran, Reply, finalizers, until};
use serde_json::json;

use super::{CLASS, TEAM_RULE, Teams, path};
use crate::install::admin::{documents, permissions, with};

const ROLE: Kind =
    Kind { api_version: "rbac.authorization.k8s.io/v1", kind: "Role", plural: "roles", namespaced: true };
const BINDING: Kind = Kind { kind: "RoleBinding", plural: "rolebindings", ..ROLE };

impl Teams {
    /// As a user who may touch only the first team's ConfigMaps. `DIR` is the plugin directory.
    async fn as_team(&self, arguments: &str) -> Ran {
        let mut command =
            self.command(&format!("{arguments} --instance NS").replace("DIR", &self.plugin_dir.to_string_lossy()));
        command.env("KUBECONFIG", self.kubeconfig_of("dev")).env_remove("EPILOGUE_HOST_NAMESPACE");
        Ran::from(command).await
    }

    async fn admit_the_team(&self) {
        self.create_other(
            ROLE,
            "dev",
            json!({"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]}),
        )
        .await;
        let binding =
            json!({"roleRef": {"kind": "Role", "name": "dev"}, "subjects": [{"kind": "User", "name": "dev"}]});
        self.create_other(BINDING, "dev", binding).await;
        self.create("probe", json!({})).await;
        until("RBAC knows of it", async || (self.as_team("explain configmap/probe").await.code == 0).then_some(()))
            .await;
    }
}

#[tokio::test]
async fn a_team_tests_its_rule_from_files() {
    let teams = Teams::new().await;
    teams.admit_the_team().await;
    teams.target(&teams.a, "a").await;
    let rule = |changes| {
        teams.write("web.json", teams.document(TEAM_RULE, "web", teams.rule_spec(&teams.a, "web", changes)).to_string())
    };
    let rbac =
        async || Ran::from(with(Host::command(), &format!("manifests rbac {}", teams.plugin_dir.display()))).await;
    rule(json!({}));
    teams.as_team("check DIR").await.says(1, &["web.json:1: spec.class: there is no RuleClass"]);
    rbac().await.says(1, &["its permissions follow from RuleClass"]);

    teams.write("class.json", teams.document(CLASS, &teams.a, teams.class_spec(json!({"limit": {}}))).to_string());
    teams
        .as_team("check DIR")
        .await
        .says(1, &["class.json:1: spec.limit", &format!("class {} does not load", teams.a)]);

    // As `kubectl get -o json` prints it.
    teams.write("class.json", teams.api.get(&teams.class(json!({})).await).await.unwrap().to_string());
    let name = format!("{}/web", teams.a);
    teams
        .as_team("check DIR")
        .await
        .says(0, &[&format!("{name} Active ConfigMap http-call {}", teams.finalizer("web")), "the team's class.json"]);
    teams.as_team("check DIR -n elsewhere").await.says(1, &["is not for namespace elsewhere"]);
    teams.as_team("plan DIR").await.says(0, &[&format!("{name} add the finalizer 1 configmap/a")]);
    teams.as_team("try DIR configmap/a").await.says(0, &[&format!("DELETE {}", teams.url(&format!("/{name}/a")))]);
    let printed = permissions(&documents(&rbac().await.stdout));
    for line in [
        "cluster patch /configmaps",
        "cluster watch epilogue.dev/namespacerules",
        "cluster patch epilogue.dev/rules/status",
        "cluster get /namespaces",
    ] {
        assert!(printed.contains(&line.to_owned()), "{line} is not in {printed:?}");
    }
    rule(json!({"config": {"method": "DELETE", "urll": "a"}}));
    teams.as_team("check DIR").await.says(1, &["web.json:1: spec.config.urll: unknown field"]);

    let _host = teams.start().await;
    teams.status_says("", 1, &["web.json:1: kind: a NamespaceRule works only in the cluster"]).await;
}

#[tokio::test]
async fn a_team_explains_and_retries_without_the_hosts_namespace() {
    let (teams, _host) = Teams::at_work().await;
    teams.admit_the_team().await;
    teams.ready(&teams.class(json!({"retry": {"min": "1h"}})).await).await;
    teams.backend.in_turn([Reply::status(403).body("not yours"), Reply::status(200)]);
    let held = teams.doomed(&teams.a, "a").await;
    teams.held(&held, "stalled", "not yours").await;
    teams.event("a", "CleanupStalled").await;
    teams.as_team("explain configmap/a").await.says(0, &["stalled after 1 attempt", "not yours"]);
    teams.epilogue("explain configmap/a -n NS").await.says(0, &[&format!("(rule {}/web) stalled", teams.a)]);
    teams.as_team("retry configmap/a").await.says(0, &[&format!("Asked rule {}/web", teams.a)]);
    teams.gone(&held).await;
}

#[tokio::test]
async fn an_administrator_pauses_a_class_and_releases_one_teams_rule() {
    let (teams, _host) = Teams::at_work().await;
    let (class, web) = (format!("class:{}", teams.a), format!("{}/web", teams.a));
    for (paused, resumed) in [(&*class, &*class), (&web, &web), ("--all", &class)] {
        teams.epilogue(&format!("pause {paused}")).await.says(0, &["paused"]);
        let held = teams.doomed(&teams.a, "a").await;
        teams.held(&held, "paused", "an administrator has paused").await;
        teams.says(&path(TEAM_RULE, &teams.a, "web"), "Paused", "`epilogue pause`").await;
        if paused == web {
            teams.cleans(&teams.b, "b").await;
        }
        teams.epilogue(&format!("resume {resumed}")).await.says(0, &["Ended"]);
        teams.gone(&held).await;
    }

    let [ours, theirs] = [teams.protected(&teams.a, "live").await, teams.protected(&teams.b, "live").await];
    teams.status_says("", 0, &[&format!("{} http-call ok 2 2 0", teams.a)]).await;
    teams.epilogue("release --all --orphans --yes").await.says(0, &["nothing to release"]);
    teams.epilogue(&format!("release --rule {web} --yes")).await.says(0, &["Released 1 object"]);
    teams.says(&path(TEAM_RULE, &teams.a, "web"), "Halted", "").await;
    assert_eq!(finalizers(&teams.api.get(&ours).await.unwrap()), [""; 0]);
    teams.has(&theirs, &teams.finalizer("web")).await;
    teams.epilogue(&format!("resume {web}")).await.says(0, &["adds its finalizer again"]);
    teams.has(&ours, &teams.finalizer("web")).await;
}

#[tokio::test]
async fn a_sweep_for_orphans_spares_a_rule_that_comes_meanwhile() {
    let (teams, host) = Teams::at_work().await;
    let [ours, theirs] = [teams.protected(&teams.a, "live").await, teams.protected(&teams.b, "live").await];
    for namespace in [&teams.a, &teams.b] {
        teams.delete(&path(TEAM_RULE, namespace, "web")).await;
        teams.gone(&path(TEAM_RULE, namespace, "web")).await;
    }
    drop(host);
    let (gate, mut release) = (Gate::default(), teams.command("release --all --orphans --yes --instance NS"));
    let (held, is_a_list) = (gate.clone(), |path: &str| path.starts_with("/api/v1/configmaps?limit"));
    teams.proxy.clear();
    teams.proxy.inject(move |request| is_a_list(&request.path).then(|| Fault::Delay(held.clone())));
    release.env("KUBECONFIG", teams.proxied_kubeconfig());
    let come_back = async {
        until("it lists", async || teams.proxy.received().into_iter().find(|request| is_a_list(&request.path))).await;
        teams.rule(&teams.a, "web", json!({})).await;
        gate.open();
    };
    tokio::join!(Ran::from(release), come_back).0.says(1, &[&format!("rule {}/web was added or changed", teams.a)]);
    assert_eq!(finalizers(&teams.api.get(&ours).await.unwrap()), [teams.finalizer("web")]);
    assert_eq!(finalizers(&teams.api.get(&theirs).await.unwrap()), [""; 0]);
}

#[tokio::test]
async fn a_sweep_for_orphans_stops_if_it_cannot_read_the_rules_again() {
    let (teams, host) = Teams::at_work().await;
    let (orphan, rule) = (teams.protected(&teams.a, "live").await, path(TEAM_RULE, &teams.a, "web"));
    teams.delete(&rule).await;
    teams.gone(&rule).await;
    drop(host);
    let mut has_listed = false;
    teams.proxy.inject(move |request| {
        has_listed |= request.path.starts_with("/api/v1/configmaps?limit");
        (has_listed && request.path.contains("/namespacerules")).then_some(Fault::Refuse(403))
    });
    let mut release = teams.command("release --all --orphans --yes --instance NS");
    release.env("KUBECONFIG", teams.proxied_kubeconfig());
    Ran::from(release).await.says(1, &["cannot tell whether the orphans are still orphans"]);
    assert_eq!(finalizers(&teams.api.get(&orphan).await.unwrap()), [teams.finalizer("web")]);
}

#[tokio::test]
async fn plan_knows_the_clusters_rules_and_shows_what_a_class_would_do_to_teams() {
    let (teams, _host) = Teams::at_work().await;
    let plain = teams.apply(super::RULE, "", &teams.a, teams.plain_spec("plain", json!({}))).await;
    teams.has(&teams.protected(&teams.a, "a").await, &format!("{0}.epilogue.dev/{0}", teams.a)).await;
    teams.ready(&plain).await;
    let draft = tempfile::TempDir::new().unwrap();
    let narrower = teams.document(CLASS, &teams.a, teams.class_spec(json!({"namespaces": [teams.a]})));
    std::fs::write(draft.path().join("class.json"), narrower.to_string()).unwrap();
    let warning = format!("a team's rule would not load: NamespaceRule/{}/web: spec.class", teams.b);
    teams.epilogue(&format!("plan {}", draft.path().display())).await.says(0, &["No object would change.", &warning]);
}
