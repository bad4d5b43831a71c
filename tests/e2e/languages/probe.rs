//! The helper layers, through one plugin that is written in each language; see tests/languages/probe.

use epilogue_tests::{CONFIG_MAP, Reply, SECRET, Scene};
use serde_json::{Value, json};

use super::project::{NAME, Project};

/// Builds the probe in the template's place, with the tools that the template has installed.
pub async fn replace_source(project: &Project) {
    project.overlay("probe");
    // As an author does who adds an inventory in Python or JavaScript.
    let world = "WORLD := epilogue:inventory/plugin-with-inventory@0.1.0";
    std::fs::write(project.folder.join("Makefile"), project.read("Makefile").replace("WORLD := plugin", world))
        .unwrap();
    project.shell(&format!("make && mv {NAME}.wasm probe.wasm")).await.says(0, &[]);
}

pub async fn passes_its_cases(project: &Project) {
    let ran = project.shell("epilogue test --verbose").await;
    ran.says(0, &["passed, 0 failed", "wait 3s: attempt 1", "log probing sweep"]);
    // Each language's own way to say where it crashed.
    let place = match project.language {
        "rust" => "src/lib.rs:",
        "python" => "cleanup (app.py:",
        "js" => "stack: crash",
        _ => "main.go:",
    };
    ran.says(0, &[place]);
}

/// For the layers that derive it from a type themselves.
pub async fn has_the_schema_of_its_config(project: &Project) {
    let of = |kind| json!({"type": kind});
    let fields = |properties, required| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let flags = json!({"type": "object", "additionalProperties": of("boolean")});
    let shapes = json!({"count": of("integer"), "ratio": of("number"), "flags": flags, "extra": {}});
    let urls = json!({"type": "array", "items": of("string")});
    let config = json!({"action": of("string"), "urls": urls, "shapes": fields(shapes, json!(["count", "flags"]))});
    let described = project.shell("epilogue check probe.wasm -o json").await.json();
    assert_eq!(described["plugin"]["configSchema"], fields(config, json!(["action"])));
}

pub fn write_rule(scene: &Scene, config: Value, mut changes: Value) {
    let maps = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "delete"]});
    changes["plugin"] = "probe".into();
    changes["config"] = config;
    if changes["allow"].is_null() {
        changes["allow"] = json!({"http": [scene.grant(json!({}))], "kubernetes": [maps]});
    }
    scene.write_rule("main", changes);
}

pub async fn refuses_bad_rules(project: &Project) {
    let scene = Scene::new().await;
    project.deploy("probe", &scene);
    for (config, changes, fault) in [
        (json!({"action": "refuse"}), json!({}), "config.action: the probe refuses"),
        (json!({"action": "post", "ulrs": []}), json!({}), "ulrs"),
        (json!({"action": "post", "urls": [{}]}), json!({}), "config.urls[0]"),
        (json!({"urls": []}), json!({}), "action"),
        (json!({"action": "sweep"}), json!({"allow": {}}), "needs list on configmaps"),
    ] {
        write_rule(&scene, config, changes);
        project.check(&scene).await.says(1, &["main.yaml:", fault]);
    }
}

/// What offline cases cannot show: a crash on the object, `Retry-After`, and replies near the limit.
pub async fn works_in_a_cluster(project: &Project) {
    let mut scene = Scene::new().await;
    scene.kind = SECRET;
    project.deploy("probe", &scene);
    let urls = vec![scene.url("/large"); 5];
    let config = json!({"action": "{{ object.metadata.name }}", "urls": urls});
    // JavaScript's engine copies a reply several times, and collects the copies late.
    let memory = if project.language == "js" { "256Mi" } else { "64Mi" };
    write_rule(&scene, config, json!({"limits": {"timeout": "50s", "memory": memory}}));
    let host = project.host(&scene);

    scene.doomed("crash").await;
    scene.held("crash", "retrying", "the tape ran out").await;
    scene.patch("crash", json!({"metadata": {"annotations": {"skip.epilogue.dev/main": "seen"}}})).await;

    let large = Reply::status(200).header("x-reply", "pong").body("x".repeat(7 << 20));
    scene.backend.in_turn([Reply::status(429).header("retry-after", "2"), large]);
    scene.doomed("post").await;
    scene.gone("post").await;
    host.logs(&format!("{} bytes, pong", 5 * (7 << 20))).await;
    let requests = scene.backend.received();
    assert_eq!(requests.len(), 6);
    assert!((requests[1].at - requests[0].at).as_secs() >= 2, "it came back sooner than Retry-After allows");

    // Together they are over the limit of one reply, so the list must take smaller pages, and several.
    for index in 0..30 {
        let data = json!({"filler": "x".repeat(300_000)});
        let map = json!({"metadata": {"labels": {"owner": "web"}}, "data": data});
        scene.create_other(CONFIG_MAP, &format!("map-{index}"), map).await;
    }
    scene.doomed("sweep").await;
    scene.gone("sweep").await;
    host.logs("deleted 30").await;
}
