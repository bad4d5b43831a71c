//! Each language's usual libraries, offline and against real servers; see tests/languages/libraries.

use epilogue_tests::servers::{Authority, Minio, Valkey};
use epilogue_tests::{CONFIG_MAP, Gate, Host, Reply, SERVICE, Scene};
use serde_json::{Value, json};

use super::project::Project;
use crate::logins::from_secret;

const PLUGIN: &str = "libraries";

/// Builds the examples in the template's place, and runs their offline cases.
async fn examples(project: Project) -> Project {
    project.overlay("libraries");
    project.shell("make test").await.says(0, &["passed, 0 failed"]);
    project
}

/// A host that runs the examples, of which a target's name picks one.
struct Running {
    scene: Scene,
    host: Host,
}

impl Running {
    fn start(project: &Project, mut scene: Scene, config: Value, allow: Value) -> Self {
        scene.kind = SERVICE;
        project.deploy(PLUGIN, &scene);
        let limits = json!({"memory": "256Mi", "timeout": "50s"});
        scene.write_rule("main", json!({"plugin": PLUGIN, "config": config, "allow": allow, "limits": limits}));
        Self { host: project.host(&scene), scene }
    }

    async fn with_backend(project: &Project) -> Self {
        let scene = Scene::new().await;
        let (config, allow) = (json!({"url": scene.backend.url}), json!({"http": [scene.grant(json!({}))]}));
        Self::start(project, scene, config, allow)
    }

    async fn finishes(&self, example: &str, note: &str) {
        self.scene.protected(example, json!({"spec": {"type": "ExternalName", "externalName": "example.com"}})).await;
        self.scene.delete(example).await;
        self.scene.gone(example).await;
        self.host.logs(note).await;
    }

    /// The server never answers, so only the client's own time-out can end the cleanup.
    async fn gives_up(&self, note: &str) {
        let never = Gate::default();
        let reply = move |is_slow| if is_slow { Reply::status(200).behind(&never) } else { Reply::status(200) };
        self.scene.backend.answer(move |request| reply(request.path == "/slow"));
        self.finishes("timeout", note).await;
    }
}

/// A real API server's objects have fields that those of an offline case lack.
async fn reads_typed_objects(project: &Project, note: &str) -> Running {
    let scene = Scene::new().await;
    let settings = json!({"metadata": {"labels": {"owner": "typed"}}, "data": {"zone": "eu"}});
    scene.create_other(CONFIG_MAP, "dns", settings).await;
    let maps = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "create", "delete"]});
    let running = Running::start(project, scene, json!({"url": ""}), json!({"kubernetes": [maps]}));
    running.finishes("typed", note).await;
    assert_eq!(running.scene.api.get(&running.scene.path_of(CONFIG_MAP, "dns")).await, None);
    running
}

/// MinIO checks each signature, and only the host has the key.
async fn deletes_a_bucket(project: &Project) {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    let bucket = scene.namespace.clone();
    minio.make_bucket(&bucket).await;
    for key in ["a", "b/c", "d e+f", "snow ☃", "z%20"] {
        minio.put(&bucket, key).await;
    }
    scene.put_secret(&scene.host_namespace, "s3", json!({"id": Minio::KEY_ID, "key": Minio::SECRET_KEY})).await;
    let (id, key) = (from_secret("s3", "id"), from_secret("s3", "key"));
    let aws = json!({"region": Minio::REGION, "service": "s3", "accessKeyId": id, "secretAccessKey": key});
    let allow = json!({"http": [{"url": minio.url, "methods": ["GET", "PUT", "DELETE"], "auth": {"aws": aws}}]});
    let running = Running::start(project, scene, json!({"url": minio.url}), allow);
    running.finishes("s3", "deleted the bucket").await;
    assert!(!minio.has_bucket(&bucket).await);
    running.finishes("s3", "there is no bucket").await;
}

/// `make -q` exits with 1 if there is something to build.
async fn is_rebuilt_after_any_edit(project: &Project) {
    project.shell("touch rule.yaml cases/* && make -q").await.says(0, &[]);
    project.shell("touch 'some data.sql' && make -q").await.says(1, &[]);
    project.shell("rm 'some data.sql'").await.says(0, &[]);
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn go() {
    let project = Project::named("go", PLUGIN).await;
    project.shell("make").await.says(0, &[]);
    let size = std::fs::metadata(project.folder.join("libraries.wasm")).unwrap().len();
    assert!(size < 5_000_000, "the template has {size} bytes, so it carries net/http without using it");

    let project = examples(project).await;
    reads_typed_objects(&project, "ExternalName in [eu]").await.host.logs("configMap=").await;
    deletes_a_bucket(&project).await;
    Running::with_backend(&project).await.gives_up("gave up").await;

    let (scene, valkey) = (Scene::new().await, Valkey::start(&Authority::default()).await);
    valkey.run(&format!("MSET {0}:a 1 {0}:b 1 kept 1", scene.namespace)).await;
    let allow = json!({"tcp": [{"address": valkey.address(), "tls": {"mode": "Disable"}}]});
    let running = Running::start(&project, scene, json!({"url": "", "redis": valkey.address()}), allow);
    running.finishes("redis", "deleted 2 keys").await;
    assert_eq!(valkey.run("KEYS *").await, "kept");
    running.finishes("deadline", "gave up").await;
    running.finishes("reader", "+PONG").await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn python() {
    let project = examples(Project::named("python", PLUGIN).await).await;
    is_rebuilt_after_any_edit(&project).await;
    deletes_a_bucket(&project).await;
    Running::with_backend(&project).await.gives_up("gave up").await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn typescript() {
    let project = Project::named("ts", PLUGIN).await;
    // TypeScript allows comments here, and a rule file would not.
    project.shell(r#"sed -i '1a // File Layout\n// "rootDir": "./src",' tsconfig.json"#).await.says(0, &[]);
    project.shell("make test").await.says(0, &["3 passed, 0 failed"]);
    is_rebuilt_after_any_edit(&project).await;

    let project = examples(project).await;
    deletes_a_bucket(&project).await;

    let running = Running::with_backend(&project).await;
    let (backend, gate) = (&running.scene.backend, Gate::default());
    let held = gate.clone();
    backend.answer(move |request| Reply::status(200).body(request.path.replace("/together/", "")).behind(&held));
    let open = async {
        backend.in_flight(8).await;
        gate.open();
    };
    tokio::join!(running.finishes("together", "0 1 2 3 4 5 6 7 8 9 10 11"), open);
    assert_eq!(backend.most_in_flight(), 8);

    backend.always(Reply::status(200).body("x".repeat(7 << 20)));
    running.finishes("large", &format!("{} bytes", 5 * (7 << 20))).await;
    running.gives_up("gave up with TimeoutError and ETIMEDOUT").await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn rust() {
    let project = examples(Project::named("rust", PLUGIN).await).await;
    let running = reads_typed_objects(&project, "ExternalName left dns-archive").await;
    let copy = running.scene.api.get(&running.scene.path_of(CONFIG_MAP, "dns-archive")).await.unwrap();
    assert_eq!(copy["data"], json!({"zone": "eu"}));
}
