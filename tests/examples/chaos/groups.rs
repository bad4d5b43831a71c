//! The four rules of a run. Each has a namespace of its own, which the audit judges apart from the others.

use epilogue_tests::audit::{self, Outside, SELECTOR, Terms};
use epilogue_tests::{Build, CLASS, NAMESPACE, RULE, Scene, TEAM_RULE, overlay};
use serde_json::{Value, json};

pub const SECRET_NAME: &str = "login";
const TOKEN: &str = "the-tenants-own";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Group {
    /// A file, with `freshness: Live`.
    Live,
    /// A file, with `freshness: Watch`.
    Watch,
    /// A `Rule` object with a `resource.id`, which always reads live.
    Shared,
    /// A `NamespaceRule`, whose class logs in with the team's own Secret.
    Team,
}

impl Group {
    pub const ALL: [Self; 4] = [Self::Live, Self::Watch, Self::Shared, Self::Team];

    pub fn namespace(self, scene: &Scene) -> String {
        match self {
            Self::Live => scene.namespace.clone(),
            other => format!("{}-{other:?}", scene.namespace).to_lowercase(),
        }
    }

    pub fn objects(self, scene: &Scene) -> String {
        scene.kind.path(&self.namespace(scene))
    }

    pub fn terms(self) -> Terms {
        Terms { token: (self == Self::Team).then(|| TOKEN.to_owned()), ..Terms::default() }
    }
}

pub async fn install(scene: &Scene, outside: &Outside) {
    for group in [Group::Watch, Group::Shared, Group::Team] {
        scene.create_other(NAMESPACE, &group.namespace(scene), json!({})).await;
    }
    scene.install_crds().await;
    scene.write("cleaner.wasm", Build::guest("http-call"));
    write_live_rule(scene, outside, json!({}));
    scene.write_rule("watch", spec(Group::Watch, scene, outside, json!({"freshness": "Watch"})));
    let shared = spec(Group::Shared, scene, outside, json!({"resource": audit::resource()}));
    scene.create_other(RULE, "shared", json!({"spec": shared})).await;

    let (team, entry) = (Group::Team.namespace(scene), json!({"apiVersion": "v1", "kind": "ConfigMap"}));
    let mut class = json!({"namespaces": [team], "kinds": [entry], "allow": outside.grants_with(SECRET_NAME)});
    overlay(&mut class, engine());
    let mut rule =
        json!({"class": "teams", "match": [entry], "config": outside.step(1), "skipWhen": audit::skip_when()});
    rule["match"][0]["labelSelector"] = json!(SELECTOR);
    put_secret(scene).await;
    scene.create_other(CLASS, "teams", json!({"spec": class})).await;
    scene.create_other(TEAM_RULE, "own", json!({"metadata": {"namespace": team}, "spec": rule})).await;
}

pub async fn put_secret(scene: &Scene) {
    scene.put_secret(&Group::Team.namespace(scene), SECRET_NAME, json!({"token": TOKEN})).await;
}

/// Top-level keys of `changes` replace the rule's own.
pub fn write_live_rule(scene: &Scene, outside: &Outside, changes: Value) {
    scene.write_rule("main", spec(Group::Live, scene, outside, changes));
}

fn spec(group: Group, scene: &Scene, outside: &Outside, changes: Value) -> Value {
    let mut spec = json!({
        "match": [scene.entry(json!({"namespaces": [group.namespace(scene)], "labelSelector": SELECTOR}))],
        "config": outside.step(1),
        "allow": outside.grants(),
        "skipWhen": audit::skip_when(),
    });
    overlay(&mut spec, engine());
    overlay(&mut spec, changes);
    spec
}

fn engine() -> Value {
    json!({"plugin": "cleaner", "limits": {"timeout": "5s"}, "retry": {"min": "250ms", "max": "4s"}})
}
