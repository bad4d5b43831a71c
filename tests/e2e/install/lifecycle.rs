//! From `helm install` to `helm uninstall`, with the image run as the chart says. No kubelet takes part.

use std::fs;

use epilogue_tests::{Backend, Build, Gate, Reply, finalizers, repository_file, until};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::admin::{Admin, attempt, documents, run, text};
use super::pod::{Pod, image, podman};
use super::registry::{PASSWORD, Registry};

pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/epilogue/deployments/epilogue";
const HOOK: &str = "/apis/batch/v1/namespaces/epilogue/jobs/epilogue-uninstall";
const SERVICES: &str = "/api/v1/namespaces/shop/services";
const ACCOUNTS: &str = "/api/v1/namespaces/shop/serviceaccounts";
const DNS_RECORD: &str = "epilogue.dev/dns-record";

async fn new_cluster() -> Admin {
    let admin = Admin::of_new_cluster().await;
    for line in [
        "kubectl create namespace epilogue",
        "kubectl label namespace epilogue pod-security.kubernetes.io/enforce=restricted",
        "kubectl create secret generic dns -n epilogue --from-literal token=hunter22",
        "kubectl create namespace shop",
    ] {
        admin.run(line).await;
    }
    admin
}

/// The first values in the docs.
fn values(backend: &Backend) -> Value {
    let page = repository_file("docs/install.md").replace("https://dns.example.com", &backend.url);
    let mut values = documents(page.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap()).remove(0);
    let image = image();
    let (repository, tag) = image.rsplit_once(':').unwrap();
    values["image"] = json!({"repository": repository, "tag": tag});
    values
}

/// Returns the Deployment.
async fn upgrade(admin: &Admin, values: &Value) -> Value {
    run(admin.command("helm upgrade --install epilogue deploy/chart -n epilogue -f -"), &values.to_string()).await;
    admin.api.get(DEPLOYMENT).await.unwrap()
}

/// Plays the Job controller for the hook, and returns what that printed.
async fn run_hook(admin: &Admin) -> Result<String, String> {
    let job = admin.wait(HOOK, "exists", |_| true).await;
    let printed = Pod::prepare(admin, &job["spec"]["template"]["spec"]).await.run_to_end().await;
    let conditions = |names: [&str; 2]| names.map(|name| json!({"type": name, "status": "True"}));
    let time = &job["metadata"]["creationTimestamp"];
    let status = match printed {
        Ok(_) => {
            json!({"succeeded": 1, "startTime": time, "completionTime": time, "conditions": conditions(["SuccessCriteriaMet", "Complete"])})
        }
        Err(_) => json!({"failed": 2, "startTime": time, "conditions": conditions(["FailureTarget", "Failed"])}),
    };
    admin.api.call("PATCH", &format!("{HOOK}/status"), Some(&json!({"status": status}))).await.unwrap();
    printed
}

pub async fn uninstall(admin: &Admin) -> String {
    tokio::join!(admin.run("helm uninstall epilogue -n epilogue"), run_hook(admin)).1.unwrap()
}

async fn create(admin: &Admin, collection: &str, name: &str) -> Value {
    let object = json!({"metadata": {"name": name, "labels": {"dns": "managed"}}, "spec": {"ports": [{"port": 80}]}});
    admin.api.call("POST", collection, Some(&object)).await.unwrap()
}

async fn protected(admin: &Admin, collection: &str, name: &str, count: usize) -> String {
    create(admin, collection, name).await;
    let path = format!("{collection}/{name}");
    admin.wait(&path, "is protected", |object| finalizers(object).len() == count).await;
    path
}

async fn until_admission_adds(admin: &Admin, expected: &[&str]) {
    let probe = async || finalizers(&create(admin, &format!("{SERVICES}?dryRun=All"), "probe").await) == expected;
    until(&format!("admission adds {expected:?}"), async || probe().await.then_some(())).await;
}

#[tokio::test]
#[ignore = "needs helm and podman: make test-install"]
async fn install_use_change_and_uninstall_leave_no_finalizer() {
    let (admin, backend) = (new_cluster().await, Backend::start().await);
    let mut values = values(&backend);
    values["admission"] = json!({"enabled": true});
    // One attempt has to outlast a failed uninstall.
    values["rules"]["dns-record"]["limits"] = json!({"timeout": "10m"});
    let mut accounts = values["rules"]["dns-record"].clone();
    accounts["match"] = json!([{"apiVersion": "v1", "kind": "ServiceAccount", "namespaces": ["shop"]}]);
    values["rules"]["accounts"] = accounts;
    let deployment = upgrade(&admin, &values).await;
    assert_eq!(deployment["spec"]["replicas"], 2);
    let template = &deployment["spec"]["template"];
    let pods = [Pod::prepare(&admin, &template["spec"]).await, Pod::prepare(&admin, &template["spec"]).await];
    let (mut first, mut second) = (pods[0].start().await, pods[1].start().await);
    second.logs("standing by").await;

    let web = protected(&admin, SERVICES, "web", 1).await;
    admin.api.call("DELETE", &web, None).await.unwrap();
    admin.gone(&web).await;
    let request = backend.received().remove(0);
    assert_eq!(
        (request.line(), request.header("authorization")),
        ("DELETE /v1/records/shop/web".to_owned(), "Bearer hunter22")
    );
    admin.run("epilogue status").await;
    until_admission_adds(&admin, &[DNS_RECORD]).await;

    // One rule changes, and the other is removed while an object has its finalizer. No pod restarts.
    let orphan = protected(&admin, ACCOUNTS, "orphan", 1).await;
    values["rules"]["dns-record"]["config"]["url"] =
        format!("{}/v1/records/new/{{{{ object.metadata.name }}}}", backend.url).into();
    values["rules"]["accounts"].take();
    assert_eq!(&upgrade(&admin, &values).await["spec"]["template"], template);
    for (pod, host) in pods.iter().zip([&first, &second]) {
        pod.sync(&admin).await;
        host.logs("this rule was removed").await;
    }
    first.terminate();
    assert!(first.exit().await.success());
    second.logs("leading").await;

    // A cleanup that is under way finishes before anything is released.
    let gate = Gate::default();
    backend.always(Reply::status(204).behind(&gate));
    let (live, pending) =
        (protected(&admin, SERVICES, "live", 1).await, protected(&admin, SERVICES, "pending", 1).await);
    admin.api.call("DELETE", &pending, None).await.unwrap();
    backend.in_flight(1).await;
    let finish = async {
        second.logs("has stopped this host from adding").await;
        until_admission_adds(&admin, &[]).await;
        assert_eq!(finalizers(&admin.api.get(&pending).await.unwrap()), [DNS_RECORD]);
        assert_eq!(
            [first.lines("answered 403"), second.lines("answered 403"), second.lines("lacks permission")].concat(),
            [""; 0]
        );
        gate.open();
    };
    let printed = tokio::join!(uninstall(&admin), finish).0;
    assert!(printed.contains("Released 2 objects (0 deleting)"), "{printed}");
    second.terminate();
    second.exit().await;
    assert_eq!(backend.lines(), ["DELETE /v1/records/shop/web", "DELETE /v1/records/new/pending"]);
    assert_eq!(admin.api.get(&pending).await, None);
    for path in [&live, &orphan] {
        assert_eq!(finalizers(&admin.api.get(path).await.unwrap()), [""; 0]);
    }
    let kinds = "deployments,jobs,services,serviceaccounts,configmaps,roles,rolebindings,clusterroles,clusterrolebindings,\
                 poddisruptionbudgets,mutatingadmissionpolicies,mutatingadmissionpolicybindings";
    let left = admin
        .run(&format!(
            "kubectl get {kinds} -A -l app.kubernetes.io/name=epilogue -o jsonpath={{.items[*].metadata.name}}"
        ))
        .await;
    assert_eq!(left, "epilogue-anchor epilogue-anchor");

    // A second installation protects again, and its policy follows the ledger.
    let pod = Pod::prepare(&admin, &upgrade(&admin, &values).await["spec"]["template"]["spec"]).await;
    let _host = pod.start().await;
    admin.wait(&live, "is protected again", |object| finalizers(object) == [DNS_RECORD]).await;
    until_admission_adds(&admin, &[DNS_RECORD]).await;
}

#[tokio::test]
#[ignore = "needs helm and podman: make test-install"]
async fn a_chart_whose_host_never_ran_uninstalls() {
    let (admin, backend) = (new_cluster().await, Backend::start().await);
    upgrade(&admin, &values(&backend)).await;
    assert!(uninstall(&admin).await.contains("nothing to release"));
    assert_eq!(admin.api.get(DEPLOYMENT).await, None);
}

/// Answers every question for an IPv4 address with 127.0.0.1.
async fn serve_dns(socket: UdpSocket) {
    let mut buffer = [0; 512];
    while let Ok((length, peer)) = socket.recv_from(&mut buffer).await {
        let end = 12 + buffer[12..length].iter().position(|byte| *byte == 0).unwrap() + 5;
        let wants_ipv4 = buffer[end - 3] == 1;
        let mut reply =
            [&buffer[..2], &[0x81, 0x80, 0, 1, 0, wants_ipv4.into(), 0, 0, 0, 0], &buffer[12..end]].concat();
        if wants_ipv4 {
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1]);
        }
        socket.send_to(&reply, peer).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs helm, podman and a registry: make test-install"]
async fn plugins_come_from_a_configmap_a_volume_and_a_registry_by_dns_and_tls() {
    const NAME: &str = "registry.test";
    let (admin, backend, registry) = (new_cluster().await, Backend::start().await, Registry::new(Some(NAME)).await);
    let (plugin, folder) = (Build::guest("http-call"), admin.folder.path());
    let file = |name: &str, content: &[u8]| {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), content).unwrap();
        folder.join(name)
    };
    let digest = registry.push("call", &plugin, "application/wasm").await;
    let login = file(".dockerconfigjson", registry.docker_config(NAME, PASSWORD).as_bytes());
    admin
        .run(&format!(
            "kubectl create secret generic pull -n epilogue --type kubernetes.io/dockerconfigjson --from-file {}",
            login.display()
        ))
        .await;
    admin
        .run(&format!(
            "kubectl create configmap epilogue-plugins -n epilogue --from-file {}",
            file("small.wasm", &plugin).display()
        ))
        .await;
    file("plugins/large.wasm", &plugin);

    let mut values = values(&backend);
    let rule = values["rules"]["dns-record"].take();
    for (name, plugin) in
        [("a", "small"), ("b", "large"), ("c", &format!("oci://{NAME}:{}/call@{digest}", registry.port))]
    {
        values["rules"][name] = rule.clone();
        values["rules"][name]["plugin"] = plugin.into();
    }
    values["watchNamespaces"] = json!(["shop"]);
    values["existingConfigMaps"] = json!(["epilogue-plugins"]);
    values["pluginVolume"] =
        json!({"source": {"persistentVolumeClaim": {"claimName": "plugins"}}, "plugins": ["large"]});
    values["registry"] = json!({"credentialsSecret": "pull"});
    let mut pod = Pod::prepare(&admin, &upgrade(&admin, &values).await["spec"]["template"]["spec"]).await;
    assert_eq!(admin.run("kubectl get clusterroles -l app.kubernetes.io/name=epilogue -o name").await, "");
    let roots = file("roots.pem", registry.certificate.as_ref().unwrap().as_bytes());
    pod.mount(&roots, "/etc/ssl/certs/ca-certificates.crt", true);
    let resolver = format!("127.77.{}.{}", fastrand::u8(1..255), fastrand::u8(1..255));
    match UdpSocket::bind((resolver.as_str(), 53)).await {
        Ok(socket) => {
            tokio::spawn(serve_dns(socket));
            pod.mount(&file("resolv.conf", format!("nameserver {resolver}\n").as_bytes()), "/etc/resolv.conf", true);
        }
        Err(error) => {
            assert!(!rustix::process::geteuid().is_root(), "cannot serve DNS: {error}");
            eprintln!("Only root may serve DNS, so the name comes from /etc/hosts.");
            pod.add_flag(format!("--add-host={NAME}:127.0.0.1"));
        }
    }

    let host = pod.start().await;
    let web = protected(&admin, SERVICES, "web", 3).await;
    admin.api.call("DELETE", &web, None).await.unwrap();
    admin.gone(&web).await;
    assert_eq!(backend.lines(), ["DELETE /v1/records/shop/web"; 3]);
    assert!(pod.cache().join("oci").join(digest.replace(':', "-")).exists());
    assert_eq!([host.lines("WARN"), host.lines("ERROR")].concat(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs podman: make test-install"]
async fn the_image_is_small_and_not_root_and_has_the_plugins_and_roots() {
    let facts = &run(podman(&format!("image inspect {}", image())), "").await.parse::<Value>().unwrap()[0];
    assert_eq!(facts["Config"]["User"], "65532:65532");
    let container = run(podman(&format!("create --runtime=runc --network=none {}", image())), "").await;
    let folder = tempfile::TempDir::new().unwrap();
    for path in ["/usr/share/epilogue/plugins", "/etc/ssl/certs/ca-certificates.crt"] {
        run(podman(&format!("cp {}:{path} {}", container.trim(), folder.path().display())), "").await;
    }
    run(podman(&format!("rm {container}")), "").await;
    assert_eq!(
        folder.path().join("plugins").read_dir().unwrap().count(),
        Build::bundled_dir().read_dir().unwrap().count()
    );
    assert!(fs::read_to_string(folder.path().join("ca-certificates.crt")).unwrap().contains("BEGIN CERTIFICATE"));
    // The limit is for the release build. With another binary, only the rest of the image can be judged.
    let given = std::env::var("EPILOGUE_TEST_IMAGE_BINARY").ok().filter(|path| !path.is_empty());
    let limit = given.map_or(100_000_000, |path| fs::metadata(path).unwrap().len() + 10_000_000);
    assert!(facts["Size"].as_u64().unwrap() < limit, "{} has {} bytes", text(&facts["RepoTags"][0]), facts["Size"]);
}

#[tokio::test]
#[ignore = "needs helm and podman: make test-install"]
async fn an_application_with_epilogue_as_a_dependency_cannot_be_uninstalled_past_its_cleanup() {
    let (admin, backend) = (new_cluster().await, Backend::start().await);
    let chart = admin.folder.path().join("app");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::create_dir(chart.join("charts")).unwrap();
    admin.run(&format!("cp -R deploy/chart {}/charts/epilogue", chart.display())).await;
    let metadata = json!({"name": "web", "namespace": "shop", "labels": {"dns": "managed"}});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}});
    let mut values = values(&backend);
    values["fullnameOverride"] = json!("epilogue");
    for (file, content) in [
        ("Chart.yaml", json!({"apiVersion": "v2", "name": "app", "version": "1.0.0"})),
        ("values.yaml", json!({"epilogue": values})),
        ("templates/service.yaml", service),
    ] {
        fs::write(chart.join(file), content.to_string()).unwrap();
    }
    admin.run(&format!("helm install app {} -n epilogue", chart.display())).await;
    let pod = Pod::prepare(&admin, &admin.api.get(DEPLOYMENT).await.unwrap()["spec"]["template"]["spec"]).await;
    let (_host, web) = (pod.start().await, format!("{SERVICES}/web"));
    admin.wait(&web, "is protected", |object| finalizers(object) == [DNS_RECORD]).await;

    let (helm, hook) = tokio::join!(attempt(admin.command("helm uninstall app -n epilogue"), ""), run_hook(&admin));
    assert!(helm.is_err() && hook.as_ref().unwrap_err().contains("service/web -n shop would be deleted"), "{hook:?}");
    assert_eq!(finalizers(&admin.api.get(&web).await.unwrap()), [DNS_RECORD]);

    // As the docs say. Helm would replace the failed Job, which the test must not take for the new one.
    admin.run("kubectl delete service web -n shop").await;
    admin.run("kubectl delete job epilogue-uninstall -n epilogue").await;
    tokio::join!(admin.run("helm uninstall app -n epilogue"), run_hook(&admin)).1.unwrap();
    assert_eq!(backend.lines(), ["DELETE /v1/records/shop/web"]);
}
