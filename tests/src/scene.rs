//! One test's share of the control plane: two namespaces, a plugin directory, a backend and a proxy.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Backend, Build, CONFIG_MAP, ControlPlane, Host, Kind, NAMESPACE, Proxy, until};

/// The finalizer of the rule called `main`.
pub const OURS: &str = "epilogue.dev/main";
/// A finalizer that the test owns.
pub const HOLD: &str = "example.com/hold";

pub struct Scene {
    pub api: Api,
    pub backend: Backend,
    pub proxy: Proxy,
    pub namespace: String,
    pub host_namespace: String,
    pub plugin_dir: PathBuf,
    /// The kind of the targets. It starts as ConfigMap.
    pub kind: Kind,
    pub admin_kubeconfig: PathBuf,
    /// For the hosts that start from now on.
    pub audit_log: Option<PathBuf>,
    /// For those too.
    pub host_flags: Vec<String>,
    folder: TempDir,
}

/// An object that [`Scene::labelled`] selects.
pub fn labelled() -> Value {
    json!({"metadata": {"labels": {"clean": "yes"}}})
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().map(|name| name.as_str().unwrap()).collect()
}

impl Scene {
    pub async fn new() -> Self {
        Self::on(ControlPlane::shared()).await
    }

    /// For a test that disturbs a control plane of its own.
    pub async fn on(plane: &ControlPlane) -> Self {
        static SCENES: AtomicUsize = AtomicUsize::new(0);
        let api = plane.api().await;
        let folder = TempDir::new().unwrap();
        let namespace = format!("scene-{}", SCENES.fetch_add(1, Ordering::Relaxed));
        let scene = Self {
            backend: Backend::start().await,
            proxy: Proxy::start(api.clone(), &folder.path().join("kubeconfig")).await,
            host_namespace: format!("host-of-{namespace}"),
            plugin_dir: folder.path().join("plugins"),
            kind: CONFIG_MAP,
            admin_kubeconfig: plane.kubeconfig(),
            audit_log: None,
            host_flags: Vec::new(),
            api,
            namespace,
            folder,
        };
        Proxy::start(scene.api.clone(), &scene.command_kubeconfig()).await.hide_other_scenes(&scene.namespace);
        std::fs::create_dir(&scene.plugin_dir).unwrap();
        for name in [&scene.namespace, &scene.host_namespace] {
            scene.create_other(NAMESPACE, name, json!({})).await;
        }
        scene
    }

    /// A rule that sends `DELETE /RULE/OBJECT` to the backend. Top-level keys of `changes` replace its own.
    pub fn rule(&self, name: &str, changes: Value) -> String {
        let mut spec = json!({
            "match": [self.entry(json!({}))],
            "plugin": "http-call",
            "config": {"method": "DELETE", "url": self.url(&format!("/{name}/{{{{ object.metadata.name }}}}")), "interval": "100ms"},
            "allow": {"http": [self.grant(json!({}))]},
            "retry": {"min": "50ms", "max": "200ms"},
        });
        overlay(&mut spec, changes);
        serde_json::to_string_pretty(
            &json!({"apiVersion": "epilogue.dev/v1", "kind": "Rule", "metadata": {"name": name}, "spec": spec}),
        )
        .unwrap()
    }

    /// A match entry for this scene's targets.
    pub fn entry(&self, changes: Value) -> Value {
        let mut entry = json!({"apiVersion": self.kind.api_version, "kind": self.kind.kind});
        if self.kind.namespaced {
            entry["namespaces"] = json!([self.namespace]);
        }
        overlay(&mut entry, changes);
        entry
    }

    /// A rule's `match` for the targets that are labelled `clean=yes`.
    pub fn labelled(&self) -> Value {
        json!([self.entry(json!({"labelSelector": "clean=yes"}))])
    }

    /// A grant for the whole backend.
    pub fn grant(&self, changes: Value) -> Value {
        let mut grant = json!({"url": self.backend.url, "methods": ["GET", "POST", "DELETE"]});
        overlay(&mut grant, changes);
        grant
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.backend.url)
    }

    pub fn write_rule(&self, name: &str, changes: Value) {
        self.write(&format!("{name}.yaml"), self.rule(name, changes));
    }

    /// A rule that runs the puppet guest, which posts what it saw to `/report`.
    pub fn write_puppet(&self, name: &str, mut config: Value, mut changes: Value) {
        if !self.plugin_dir.join("puppet.wasm").exists() {
            self.write("puppet.wasm", Build::guest("puppet"));
        }
        config["report"] = json!(self.url("/report"));
        overlay(&mut changes, json!({"plugin": "puppet", "config": config}));
        self.write_rule(name, changes);
    }

    /// What the puppet saw in its first `count` attempts.
    pub async fn reports(&self, count: usize) -> Vec<Value> {
        let reports = || {
            self.backend
                .received()
                .into_iter()
                .filter(|request| request.path == "/report")
                .map(|request| request.json())
        };
        until(&format!("the puppet has reported {count} times"), async || {
            Some(reports().take(count).collect::<Vec<_>>()).filter(|all| all.len() == count)
        })
        .await
    }

    /// Replaces a file in the plugin directory in one step.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let draft = self.folder.path().join("draft");
        std::fs::write(&draft, content).unwrap();
        std::fs::rename(draft, self.plugin_dir.join(file)).unwrap();
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.plugin_dir.join(file)).unwrap();
    }

    pub fn proxied_kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// All scenes use the default instance, so a command must not see the finalizers of the others.
    pub fn command_kubeconfig(&self) -> PathBuf {
        self.folder.path().join("command-kubeconfig")
    }

    pub fn host_command(&self) -> Command {
        let mut command = Host::run_command(&self.proxied_kubeconfig(), &self.plugin_dir);
        command.args(["--host-namespace", &self.host_namespace]).args(&self.host_flags);
        command.args(self.audit_log.iter().map(|path| format!("--audit-log={}", path.display())));
        command
    }

    /// The log is in a folder of its own, which a test may take away.
    pub fn with_audit_log(mut self) -> Self {
        let folder = self.folder.path().join("audit");
        std::fs::create_dir(&folder).unwrap();
        self.audit_log = Some(folder.join("log"));
        self
    }

    pub fn audit_lines(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.audit_log.as_ref().unwrap()).unwrap_or_default();
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Waits for the audit log's line about a target.
    pub async fn audited(&self, name: &str, decision: &str) -> Value {
        let is_it = |line: &Value| line["object"]["name"] == name && line["decision"] == decision;
        until(&format!("{name} is audited as {decision}"), async || self.audit_lines().into_iter().find(is_it)).await
    }

    /// A replica that stands for election, behind a proxy of its own.
    pub async fn replica(&self) -> (Host, Proxy) {
        let kubeconfig = self.folder.path().join(format!("kubeconfig-{}", fastrand::u64(..)));
        let proxy = Proxy::start(self.api.clone(), &kubeconfig).await;
        (Host::spawn(self.host_command().env("KUBECONFIG", kubeconfig).arg("--leader-elect")), proxy)
    }

    /// A kubeconfig for a user who has only the rights that the test gives.
    pub fn kubeconfig_of(&self, user: &str) -> PathBuf {
        let mut config: Value = std::fs::read_to_string(&self.admin_kubeconfig).unwrap().parse().unwrap();
        config["users"][0]["user"]["as"] = user.into();
        config["contexts"][0]["context"]["namespace"] = self.namespace.as_str().into();
        let path = self.folder.path().join(format!("kubeconfig-{user}"));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    pub async fn start(&self) -> Host {
        let host = Host::spawn(&mut self.host_command());
        host.ready().await;
        host
    }
}

/// Top-level keys of `changes` replace those of `base`.
pub fn overlay(base: &mut Value, changes: Value) {
    let Value::Object(changes) = changes else { panic!("changes are a JSON object") };
    base.as_object_mut().unwrap().extend(changes);
}
