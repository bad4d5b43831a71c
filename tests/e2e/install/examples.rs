//! Every bundled plugin's examples, each under the RBAC that is printed for it and no more.

use std::collections::BTreeSet;
use std::path::Path;

use epilogue_tests::{Backend, Host, Received, Reply, finalizers, repository_file, until};
use serde_json::{Value, json};

use super::admin::{Admin, documents, items, manifests, run, text};

const ADDRESSES: [&str; 8] = [
    "https://dns.example.com",
    "http://mysql-operator.mysql-operator.svc",
    "http://flink-jobmanager.flink.svc:8081",
    "http://{{ object.spec.deploymentName }}-rest.{{ object.metadata.namespace }}.svc:8081",
    "http://grafana.mla.svc.cluster.local",
    "http://cortex-alertmanager.mla.svc.cluster.local:8080",
    "http://cortex-ruler.mla.svc.cluster.local:8080",
    "http://loki-distributed-ruler.mla.svc.cluster.local:3100",
];

/// Just enough of each service for a cleanup to finish. The plugins' own tests are stricter.
fn services() -> impl FnMut(&Received) -> Reply + Send + 'static {
    let (mut has_forgotten, mut has_org, mut has_user, mut has_stopped) = (false, true, true, BTreeSet::new());
    move |request| {
        let reply = |status, body: Value| Reply::status(status).body(body.to_string());
        let path: Vec<_> = request.path.split(['/', '?']).skip(1).collect();
        match (request.method.as_str(), &path[..]) {
            ("GET", ["v1", "records"]) => Reply::status(200),
            ("GET", ["v1", "records", ..]) => Reply::status(404),
            ("GET", ["api", "all-instances"]) => {
                let node = json!({"Key": {"Hostname": "db-mysql-0.mysql.shop", "Port": 3306}, "SuggestedClusterAlias": "db.shop"});
                reply(200, if has_forgotten { json!([]) } else { json!([node]) })
            }
            ("GET", ["api", "forget", ..]) => {
                has_forgotten = true;
                reply(200, json!({"Code": "OK", "Message": "Instance forgotten"}))
            }
            ("PATCH" | "POST", ["jobs", job, ..]) => {
                has_stopped.insert(job.to_string());
                reply(
                    202,
                    if request.method == "POST" {
                        json!({"request-id": request.json()["triggerId"]})
                    } else {
                        json!({})
                    },
                )
            }
            ("GET", ["jobs", job, "status"]) => {
                reply(200, json!({"status": if has_stopped.contains(*job) { "FINISHED" } else { "RUNNING" }}))
            }
            ("GET", ["jobs", _, "checkpoints"]) => reply(200, json!({"latest": {"savepoint": null}})),
            ("GET", ["jobs", job, ..]) if has_stopped.contains(*job) => {
                reply(200, json!({"status": {"id": "COMPLETED"}, "operation": {"location": "s3://savepoints/1"}}))
            }
            ("GET", ["jobs", .., trigger]) => {
                reply(404, json!({"errors": [format!("There is no savepoint operation with triggerId={trigger}")]}))
            }
            ("GET", ["api", "orgs", ..]) if has_org => reply(200, json!({"id": 7, "name": "shop-p1"})),
            ("GET", ["api", "orgs", ..]) => reply(404, json!({"message": "Organization not found"})),
            ("GET", ["api", "users", ..]) if has_user => reply(200, json!({"id": 2, "email": "ada@example.org"})),
            ("GET", ["api", "users", ..]) => reply(404, json!({"message": "user not found"})),
            ("DELETE", ["api", "v1", "alerts"]) => Reply::status(200),
            ("DELETE", ["api", "v1", "rules", ..]) => reply(202, json!({"status": "success"})),
            _ => {
                has_org &= path[1] != "orgs";
                has_user &= path[1] != "admin";
                reply(200, json!({"message": "deleted"}))
            }
        }
    }
}

fn crd(entry: &Value) -> String {
    let [group, version, kind, plural, scope] = text(entry).split(' ').collect::<Vec<_>>()[..] else {
        panic!("{entry}")
    };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let subresources = if kind == "Cluster" { json!({"status": {}}) } else { json!({}) };
    let version =
        json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources});
    let spec =
        json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let metadata = json!({"name": format!("{plural}.{group}")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string()
}

fn example_files() -> BTreeSet<String> {
    let plugins = epilogue_tests::repository_path("plugins");
    let files = plugins.read_dir().unwrap().flatten().flat_map(|plugin| plugin.path().read_dir().unwrap().flatten());
    let is_a_rule = |path: &Path| std::fs::read_to_string(path).is_ok_and(|text| text.contains("\nkind: Rule\n"));
    let examples = files
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|end| end == "yaml") && is_a_rule(path));
    examples.map(|path| path.strip_prefix(&plugins).unwrap().display().to_string()).collect()
}

#[tokio::test]
async fn every_example_finishes_under_its_generated_rbac() {
    let mut cases = documents(&repository_file("tests/install/examples.yaml"));
    assert_eq!(BTreeSet::from_iter(cases.iter().map(|case| text(&case["example"]).to_owned())), example_files());
    cases.retain(|case| case["isRecipe"] != true);
    let admin = Admin::of_new_cluster().await;
    let crds: Vec<_> = cases.iter().flat_map(|case| items(&case["crds"])).map(crd).collect();
    admin.apply(&format!("---\n{}", crds.join("\n---\n"))).await;
    admin.crds_are_established().await;
    for namespace in ["shop", "previews", "workers", "cleanup", "aeto", "mla", "cluster-c1"] {
        admin.api.call("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": namespace}}))).await.unwrap();
    }
    for (index, case) in cases.iter().enumerate() {
        try_example(&admin, &format!("host-{index}"), case).await;
    }
}

async fn try_example(admin: &Admin, home: &str, case: &Value) {
    let (example, backend) = (text(&case["example"]), Backend::start().await);
    backend.answer(services());
    let original = repository_file(&format!("plugins/{example}"));
    let local = ADDRESSES.iter().fold(original, |rules, address| rules.replace(address, &backend.url));
    let mut rules = documents(&local);
    for grant in rules.iter().flat_map(|rule| items(&rule["spec"]["allow"]["http"])) {
        assert!(text(&grant["url"]).starts_with(&backend.url), "{example} would leave this machine: {grant}");
    }
    let folder = admin.folder.path().join(home);
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("rules.yaml"), local).unwrap();
    admin.run(&format!("kubectl create namespace {home}")).await;
    admin.apply(&run(manifests(&format!("rbac --host-namespace {home} --name {home}"), &folder), "").await).await;

    let create = async |field: &str, uid: &str| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": case[field]}).to_string();
        if case[field].is_array() {
            run(admin.command("kubectl create -f -"), &list.replace("$HOST", home).replace("$UID", uid)).await;
        }
    };
    create("objects", "").await;
    let targets: Vec<_> = items(&case["targets"]).map(text).collect();
    let uid = text(&admin.api.get(targets[0]).await.unwrap()["metadata"]["uid"]).to_owned();
    create("related", &uid).await;
    let host = Host::spawn(&mut admin.confined_host(home, &folder).await);
    let set_status = async |field: &str| {
        for (path, status) in case[field].as_object().into_iter().flatten() {
            let path = path.replace("$UID", &uid);
            admin.wait(&path, "exists", |_| true).await;
            admin.api.call("PATCH", &format!("{path}/status"), Some(&json!({"status": status}))).await.unwrap();
        }
    };
    set_status("statusBefore").await;
    let is_held = |object: &Value| finalizers(object).iter().any(|name| !name.starts_with("kubernetes.io/"));
    for target in &targets {
        admin.wait(target, "is protected", is_held).await;
    }

    if case["retire"] == true {
        for rule in &mut rules {
            (rule["spec"]["mode"], rule["spec"]["retire"]["confirm"]) =
                (json!("Retire"), rule["metadata"]["name"].clone());
        }
        std::fs::write(folder.join("rules.yaml"), json!(rules).to_string()).unwrap();
        for target in &targets {
            admin.wait(target, "is released", |object| !is_held(object)).await;
        }
    }
    for target in &targets {
        admin.api.call("DELETE", target, None).await.unwrap();
    }
    set_status("statusAfter").await;
    for path in targets.into_iter().chain(items(&case["gone"]).map(text)) {
        admin.gone(path).await;
    }
    for request in items(&case["requests"]).map(text) {
        assert!(backend.lines().iter().any(|line| line.starts_with(request)), "{example}: {:?}", backend.lines());
    }
    until("the host has logged a cleanup", async || host.lines("cleaned up").pop()).await;
    assert_eq!([host.lines("answered 403"), host.lines("lacks permission")].concat(), [""; 0], "{example}");
}
