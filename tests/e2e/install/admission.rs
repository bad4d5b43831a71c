//! `manifests admission`, on the real API server.

use epilogue_tests::{CONFIG_MAP, HOLD, Host, Kind, NAMESPACE, Scene, finalizers, until};
use serde_json::{Value, json};

use super::admin::{Admin, documents, manifests, run, with};
use crate::cluster_setup::install_crd;

/// A scene with an instance of its own, since policies have no namespace.
struct Gated {
    scene: Scene,
    admin: Admin,
    flags: String,
    finalizer: String,
}

impl Gated {
    async fn new() -> Self {
        let scene = Scene::new().await;
        let flags = format!("--host-namespace {} --instance {}", scene.host_namespace, scene.namespace);
        Self {
            finalizer: format!("{}.epilogue.dev/main", scene.namespace),
            admin: Admin::of_shared_cluster().await,
            scene,
            flags,
        }
    }

    async fn print(&self, what: &str) -> String {
        run(manifests(&format!("{what} {}", self.flags), &self.scene.plugin_dir), "").await
    }

    async fn install(&self) -> Host {
        self.admin.apply(&self.print("rbac").await).await;
        self.admin.apply(&self.print("admission").await).await;
        self.start().await
    }

    async fn start(&self) -> Host {
        let host = Host::spawn(&mut with(self.scene.host_command(), &format!("--instance {}", self.scene.namespace)));
        host.ready().await;
        host
    }

    /// The finalizers that an object would be created with. The create must succeed.
    async fn given(&self, kind: Kind, namespace: &str, mut object: Value) -> Vec<String> {
        object["metadata"]["generateName"] = json!("probe-");
        let path = format!("{}?dryRun=All", kind.path(namespace));
        let created = self.scene.api.call("POST", &path, Some(&object)).await.unwrap();
        finalizers(&created).into_iter().map(str::to_owned).collect()
    }

    async fn adds_to(&self, object: Value) -> bool {
        self.given(CONFIG_MAP, &self.scene.namespace, object).await.contains(&self.finalizer)
    }

    async fn until_adding(&self, object: Value, expected: bool) {
        let what = format!("the policy adds to {object}: {expected}");
        until(&what, async || (self.adds_to(object.clone()).await == expected).then_some(())).await;
    }
}

#[tokio::test]
async fn an_object_that_comes_and_goes_while_the_host_is_down_is_cleaned() {
    let gated = Gated::new().await;
    let (scene, ours) = (&gated.scene, gated.finalizer.as_str());
    scene.write_rule("main", json!({}));
    drop(gated.install().await);
    gated.until_adding(json!({}), true).await;

    assert_eq!(finalizers(&scene.create("brief", json!({})).await), [ours]);
    scene.delete("brief").await;
    for (had, expected) in [(vec![HOLD], vec![HOLD, ours]), (vec![ours], vec![ours]), (vec![], vec![ours])] {
        assert_eq!(gated.given(CONFIG_MAP, &scene.namespace, json!({"metadata": {"finalizers": had}})).await, expected);
    }
    let _host = gated.start().await;
    scene.gone("brief").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/brief"]);
}

#[tokio::test]
async fn the_policy_selects_what_the_host_does() {
    let gated = Gated::new().await;
    let (scene, namespace) = (&gated.scene, &gated.scene.namespace);
    let [near, excluded] = ["near", "excluded"].map(|name| format!("{namespace}-{name}"));
    let patterns = json!({"namespaces": [format!("{namespace}-*")], "excludeNamespaces": ["*-excluded"]});
    let entries = [
        scene.entry(json!({"labelSelector": "a in (b,),!c,d,e!=f,n>1,n<5"})),
        scene.entry(json!({"when": "object.data.clean == 'yes' // $RULE"})),
        scene.entry(patterns),
        json!({"apiVersion": "v1", "kind": "Namespace", "labelSelector": format!("of={namespace}")}),
    ];
    scene.write_rule("main", json!({"match": entries}));
    for name in [&near, &excluded] {
        scene.create_other(NAMESPACE, name, json!({})).await;
    }
    let _host = gated.install().await;
    gated.until_adding(json!({"data": {"clean": "yes"}}), true).await;

    for (changes, expected) in [
        (json!({}), true),
        (json!({"a": ""}), true),
        (json!({"e": "g"}), true),
        (json!({"a": "x"}), false),
        (json!({"a": null}), false),
        (json!({"c": ""}), false),
        (json!({"d": null}), false),
        (json!({"e": "f"}), false),
        (json!({"n": "1"}), false),
        (json!({"n": "5"}), false),
        (json!({"n": "many"}), false),
    ] {
        let mut labels = json!({"a": "b", "d": "", "n": "3"}).as_object().unwrap().clone();
        labels.extend(changes.as_object().unwrap().clone());
        labels.retain(|_, value| !value.is_null());
        assert_eq!(gated.adds_to(json!({"metadata": {"labels": labels}})).await, expected, "{changes}");
    }
    assert!(!gated.adds_to(json!({"data": {"clean": "no"}})).await);
    assert!(!gated.adds_to(json!({})).await, "a condition that fails adds nothing, and blocks nothing");
    let labelled = json!({"metadata": {"labels": {"of": namespace}}});
    for (kind, namespace, object, expected) in [
        (CONFIG_MAP, near.as_str(), json!({}), true),
        (CONFIG_MAP, &excluded, json!({}), false),
        (CONFIG_MAP, &scene.host_namespace, json!({"data": {"clean": "yes"}}), false),
        (NAMESPACE, "", labelled, true),
        (NAMESPACE, "", json!({}), false),
    ] {
        assert_eq!(
            gated.given(kind, namespace, object).await.contains(&gated.finalizer),
            expected,
            "{} in {namespace}",
            kind.kind
        );
    }
}

#[tokio::test]
async fn a_policy_that_is_out_of_date_adds_nothing_that_the_rule_would_not() {
    let gated = Gated::new().await;
    let scene = &gated.scene;
    let rule = |entry: Value| json!({"match": [scene.entry(entry)]});
    let (old, unchanged) = (json!({"data": {"a": ""}}), json!({"when": "has(object.data.a)"}));
    scene.write_rule("main", rule(unchanged.clone()));
    let _host = gated.install().await;
    let mut renamed = rule(unchanged.clone());
    renamed["finalizer"] = json!({"name": "example.com/renamed"});
    let mut released = rule(unchanged.clone());
    released["mode"] = json!("Release");
    let moved = rule(json!({"when": unchanged["when"], "namespaces": [scene.host_namespace]}));
    for edit in [Some(rule(json!({"when": "has(object.data.b)"}))), Some(renamed), Some(moved), Some(released), None] {
        scene.write_rule("main", rule(unchanged.clone()));
        gated.until_adding(old.clone(), true).await;
        match edit {
            Some(edit) => scene.write_rule("main", edit),
            None => scene.remove("main.yaml"),
        }
        gated.until_adding(old.clone(), false).await;
    }
}

#[tokio::test]
async fn a_release_or_the_loss_of_the_ledger_or_of_the_rbac_stops_the_policy() {
    let gated = Gated::new().await;
    let (scene, admin) = (&gated.scene, &gated.admin);
    scene.write_rule("main", json!({}));
    let host = gated.install().await;
    gated.until_adding(json!({}), true).await;
    admin.run(&format!("epilogue release --rule main --yes {}", gated.flags)).await;
    gated.until_adding(json!({}), false).await;
    drop(host);

    drop(gated.start().await);
    gated.until_adding(json!({}), true).await;
    admin
        .run(&format!("kubectl delete configmap epilogue-ledger-{} -n {}", scene.namespace, scene.host_namespace))
        .await;
    gated.until_adding(json!({}), false).await;

    drop(gated.start().await);
    gated.until_adding(json!({}), true).await;
    let rbac = gated.print("rbac").await;
    assert_eq!(documents(&rbac)[0]["kind"], "ClusterRole");
    run(admin.command("kubectl delete -f -"), &rbac).await;
    gated.until_adding(json!({}), false).await;
}

#[tokio::test]
async fn a_create_straight_after_its_crd_is_not_refused() {
    let mut gated = Gated::new().await;
    let built_in = gated.scene.entry(json!({}));
    let kind = Kind { api_version: "late.example.com/v1", kind: "Latecomer", plural: "latecomers", namespaced: true };
    gated.scene.kind = kind;
    let scene = &gated.scene;
    scene.write_rule("main", json!({"match": [built_in, scene.entry(json!({}))]}));
    let _host = gated.install().await;
    gated.until_adding(json!({}), true).await;
    until("the host has missed the kind", async || {
        gated.admin.status(&gated.flags).await.contains("cannot watch").then_some(())
    })
    .await;

    install_crd(scene).await;
    let object = json!({"apiVersion": kind.api_version, "kind": kind.kind});
    until("the policy adds to the new kind", async || gated.given(kind, &scene.namespace, object.clone()).await.pop())
        .await;
}

#[tokio::test]
async fn the_policy_finds_the_hosts_namespaces_where_a_large_ledger_keeps_them() {
    let gated = Gated::new().await;
    let scene = &gated.scene;
    scene.write_rule("main", json!({"match": [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": format!("of={}", scene.namespace)}]}));
    drop(gated.install().await);
    let object = || json!({"metadata": {"labels": {"of": scene.namespace}}});
    let ledger = format!("{}-{}", scene.ledger_path(), scene.namespace);
    let term =
        scene.api.get(&ledger).await.unwrap()["data"]["adding.main"].as_str().unwrap().replace(";^.*$;", ";^.*$,^@$;");
    for (within, adds) in [("elsewhere", false), (scene.namespace.as_str(), true)] {
        let data = json!({"data": {"adding.main": term, "within": format!("^$|^({within})$")}});
        scene.api.call("PATCH", &ledger, Some(&data)).await.unwrap();
        gated.until_adding(object(), adds).await;
    }
}
