//! A cluster's administrator, with the tools that the docs name.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use epilogue_tests::{Api, ControlPlane, Host, find, until};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

pub struct Admin {
    pub api: Api,
    pub folder: TempDir,
    kubeconfig: PathBuf,
    _own: Option<ControlPlane>,
}

/// Cut off from the developer's own cluster, credentials and proxies.
pub fn tool(program: &str, home: &Path) -> Command {
    let mut command =
        Command::new(find(program).unwrap_or_else(|_| panic!("{program} is missing; see make test-install")));
    command.env_clear().env("HOME", home).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    command
}

/// Stdout, or else stdout and stderr.
pub async fn attempt(command: Command, input: &str) -> Result<String, String> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    let output = child.wait_with_output().await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

pub async fn run(command: Command, input: &str) -> String {
    let shown = format!("{command:?}");
    attempt(command, input).await.unwrap_or_else(|output| panic!("{shown} failed:\n{output}"))
}

pub fn with(mut command: Command, words: &str) -> Command {
    command.args(words.split_whitespace());
    command
}

/// `epilogue manifests WORDS PATH`
pub fn manifests(words: &str, path: &Path) -> Command {
    let mut command = with(Host::command(), &format!("manifests {words}"));
    command.arg(path);
    command
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().filter(Value::is_object).collect()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Each permission in the roles among these objects, as `NAMESPACE VERB GROUP/RESOURCE NAME`.
pub fn permissions(objects: &[Value]) -> Vec<String> {
    let mut lines = Vec::new();
    for role in objects.iter().filter(|object| text(&object["kind"]).ends_with("Role")) {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("cluster");
        for rule in items(&role["rules"]) {
            let each = |field: &str| rule[field].as_array().map_or(vec![""], |all| all.iter().map(text).collect());
            for verb in each("verbs") {
                for group in each("apiGroups") {
                    for resource in each("resources") {
                        let line = |name| format!("{namespace} {verb} {group}/{resource} {name}").trim().to_owned();
                        lines.extend(each("resourceNames").into_iter().map(line));
                    }
                }
            }
        }
    }
    lines.sort();
    lines.dedup();
    lines
}

impl Admin {
    pub async fn of_shared_cluster() -> Self {
        let plane = ControlPlane::shared();
        Self { api: plane.api().await, folder: TempDir::new().unwrap(), kubeconfig: plane.kubeconfig(), _own: None }
    }

    /// For rules that reach across a cluster, and names as the docs have them.
    pub async fn of_new_cluster() -> Self {
        let plane = ControlPlane::start().await.unwrap();
        Self {
            api: plane.api().await,
            folder: TempDir::new().unwrap(),
            kubeconfig: plane.kubeconfig(),
            _own: Some(plane),
        }
    }

    pub fn command(&self, line: &str) -> Command {
        let (program, words) = line.split_once(' ').unwrap();
        let mut command = if program == "epilogue" { Host::command() } else { tool(program, self.folder.path()) };
        command.env("KUBECONFIG", &self.kubeconfig);
        with(command, words)
    }

    pub async fn run(&self, line: &str) -> String {
        run(self.command(line), "").await
    }

    pub async fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} -o json")).await.parse().unwrap()
    }

    /// kubectl fails at once on a CRD that has no conditions yet.
    pub async fn crds_are_established(&self) {
        let wait = || self.command("kubectl wait --for=condition=Established crd --all");
        until("the CRDs are established", async || attempt(wait(), "").await.ok()).await;
    }

    /// Returns once the API server knows of the RBAC among them.
    pub async fn apply(&self, yaml: &str) {
        run(self.command("kubectl apply --server-side -f -"), yaml).await;
        let objects = documents(yaml);
        let Some(subject) = objects.iter().find_map(|object| object["subjects"].get(0)) else { return };
        for line in permissions(&objects) {
            until(&format!("RBAC allows {line}"), async || self.allows(subject, &line).await.then_some(())).await;
        }
    }

    /// `permission` is one of [`permissions`].
    pub async fn allows(&self, account: &Value, permission: &str) -> bool {
        let words: Vec<_> = permission.split(' ').collect();
        let path: Vec<_> = words[2].split('/').collect();
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", text(&account["namespace"]), text(&account["name"])),
            "resourceAttributes": {
                "namespace": Some(words[0]).filter(|name| *name != "cluster"), "verb": words[1], "name": words.get(3),
                "group": path[0], "resource": path[1], "subresource": path.get(2),
            },
        }});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.api.call("POST", reviews, Some(&review)).await.unwrap()["status"]["allowed"] == true
    }

    pub async fn token(&self, namespace: &str, account: &str) -> String {
        self.run(&format!("kubectl create token {account} -n {namespace}")).await.trim().to_owned()
    }

    /// A host that has only what a new service account `epilogue` is given.
    pub async fn confined_host(&self, namespace: &str, rules: &Path) -> Command {
        self.run(&format!("kubectl create serviceaccount epilogue -n {namespace}")).await;
        let mut config = self.json("kubectl config view").await;
        config["users"][0]["user"]["token"] = self.token(namespace, "epilogue").await.into();
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        let kubeconfig = self.folder.path().join(format!("{namespace}.kubeconfig"));
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        with(Host::run_command(&kubeconfig, rules), "--leader-elect")
    }

    /// `epilogue status`, whatever its exit code.
    pub async fn status(&self, flags: &str) -> String {
        attempt(self.command(&format!("epilogue status {flags}")), "").await.unwrap_or_else(|output| output)
    }

    pub async fn gone(&self, path: &str) {
        until(&format!("{path} is gone"), async || self.api.get(path).await.is_none().then_some(())).await;
    }

    pub async fn wait(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(&format!("{path} {what}"), async || self.api.get(path).await.filter(&holds)).await
    }
}
