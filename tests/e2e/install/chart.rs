//! The chart and the kustomize base as text: what they render, and what they refuse.

use epilogue_tests::documented_rule;
use epilogue_tests::repository_file;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::admin::{Admin, attempt, documents, items, manifests, permissions, run, text, tool, with};

async fn render(values: &Value) -> Result<Vec<Value>, String> {
    let home = TempDir::new().unwrap();
    let helm = with(tool("helm", home.path()), "template epilogue deploy/chart -n epilogue -f -");
    attempt(helm, &values.to_string()).await.map(|yaml| documents(&yaml))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

fn rule(changes: Value) -> Value {
    let mut spec = json!({"plugin": "p", "match": [{"apiVersion": "v1", "kind": "Pod"}]});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    spec
}

/// Every example, and what they do not have.
fn many_rules() -> Value {
    let cases = documents(&repository_file("tests/install/examples.yaml"));
    let examples =
        cases.iter().flat_map(|case| documents(&repository_file(&format!("plugins/{}", text(&case["example"])))));
    let mut rules: Map<_, _> =
        examples.map(|rule| (text(&rule["metadata"]["name"]).to_owned(), rule["spec"].clone())).collect();
    let kinds = [
        "v1 Endpoints",
        "v1 Namespace",
        "v1 Node",
        "v1 PersistentVolume",
        "apiextensions.k8s.io/v1 CustomResourceDefinition",
        "networking.k8s.io/v1 IngressClass",
        "networking.k8s.io/v1 NetworkPolicy",
        "rbac.authorization.k8s.io/v1 ClusterRole",
        "rbac.authorization.k8s.io/v1 ClusterRoleBinding",
        "scheduling.k8s.io/v1 PriorityClass",
        "storage.k8s.io/v1 StorageClass",
        "storage.k8s.io/v1 VolumeAttachment",
        "example.com/v1 Gateway",
        "example.com/v1 Mesh",
        "example.com/v1 Mouse",
    ];
    let entry = |kind: &str| {
        kind.split_once(' ')
            .map(|(api_version, kind)| json!({"apiVersion": api_version, "kind": kind, "when": " true\n"}))
    };
    let grant = json!({"apiGroups": ["a.example", "b.example"], "resources": ["things", "*"], "resourceNames": ["x"], "verbs": ["*"]});
    rules.insert("odd.one".to_owned(), rule(json!({"match": kinds.map(entry), "allow": {"kubernetes": [grant]}})));
    let recipes = repository_file("docs/recipes.md");
    let recipes = recipes.split("```").filter_map(|block| block.strip_prefix("yaml\n")).flat_map(documents);
    rules.extend(
        recipes
            .filter(|rule| rule["kind"] == "Rule")
            .map(|rule| (text(&rule["metadata"]["name"]).to_owned(), rule["spec"].clone())),
    );
    let own = |name| json!({"targetSecretKeyRef": {"name": name, "key": "k"}});
    let tls = json!({"ca": {"serviceAccountToken": {"audience": "a", "name": "other"}}, "cert": own("fixed"), "key": own("{{ object.metadata.name }}")});
    let in_shop = json!([{"apiVersion": "v1", "kind": "Pod", "namespaces": ["shop"]}]);
    rules.insert("own".to_owned(), rule(json!({"match": in_shop, "allow": {"tcp": [{"address": "a:1", "tls": tls}]}})));
    rules.into()
}

fn everything_on() -> Value {
    let on = json!({"enabled": true});
    json!({
        "rules": many_rules(),
        "clusterRules": on,
        "classes": {"dns": documents(&documented_rule("docs/teams.md", "dns"))[0]["spec"], "claims": {
            "namespaces": ["shop"], "kinds": [{"apiVersion": "v1", "kind": "ServiceAccount"}], "plugin": "p",
            "allow": {"kubernetes": [{"apiGroups": [""], "resources": ["limitranges"], "verbs": ["list"]}]},
        }}, "rbac": {"allowWildcards": true}, "kinds": {"Mouse.example.com": {"plural": "mice", "clusterScoped": true}},
        "admission": on, "serviceMonitor": on, "prometheusRule": on, "dashboard": on, "networkPolicy": on,
        "existingConfigMaps": ["epilogue-more"], "registry": {"credentialsSecret": "pull", "plainHttp": ["registry.example:5000"]},
        "pluginVolume": {"source": {"persistentVolumeClaim": {"claimName": "plugins"}}, "plugins": ["big"]},
        "imagePullSecrets": [{"name": "pull"}], "commonLabels": {"team": "a"}, "podLabels": {"a": "b"}, "podAnnotations": {"c": "d"},
        "nodeSelector": {"pool": "a"}, "tolerations": [{"operator": "Exists"}], "extraEnv": [{"name": "A", "value": "b"}],
        "extraArgs": ["--poll-interval=5s"], "extraVolumes": [{"name": "x", "emptyDir": {}}], "extraVolumeMounts": [{"name": "x", "mountPath": "/x"}],
    })
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn the_chart_lints_and_a_restricted_namespace_takes_all_that_it_renders() {
    let admin = Admin::of_new_cluster().await;
    for values in [json!({}), everything_on()] {
        run(admin.command("helm lint --strict deploy/chart -f -"), &values.to_string()).await;
    }
    let version = admin.run("epilogue --version").await.trim().replace("epilogue ", "");
    assert!(repository_file("deploy/chart/Chart.yaml").contains(&format!("appVersion: {version}\n")));

    admin.run("kubectl apply -k deploy/kustomize/example").await;
    for namespace in ["aeto", "cleanup", "mla", "workers"] {
        admin.run(&format!("kubectl create namespace {namespace}")).await;
    }
    let objects = render(&everything_on()).await.unwrap();
    let pod = |kind| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "epilogue"}, "spec": of_kind(&objects, kind)["spec"]["template"]["spec"]});
    let dry_run = async |objects: Vec<Value>| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        attempt(admin.command("kubectl apply --server-side --force-conflicts --dry-run=server -f -"), &list).await
    };
    let built_in = objects.iter().filter(|object| !text(&object["apiVersion"]).starts_with("monitoring."));
    dry_run(built_in.cloned().chain([pod("Deployment"), pod("Job")]).collect()).await.unwrap();
    let mut lax = pod("Job");
    lax["spec"]["securityContext"] = json!({});
    assert!(dry_run(vec![lax]).await.unwrap_err().contains("violates PodSecurity"));

    let selects = |selector: &Value, labels: &Value| {
        selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
    };
    let (service, pod_labels) =
        (of_kind(&objects, "Service"), |kind| &of_kind(&objects, kind)["spec"]["template"]["metadata"]["labels"]);
    assert!(selects(
        &of_kind(&objects, "ServiceMonitor")["spec"]["selector"]["matchLabels"],
        &service["metadata"]["labels"]
    ));
    for selector in
        [&service["spec"]["selector"], &of_kind(&objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"]]
    {
        assert!(selects(selector, pod_labels("Deployment")) && !selects(selector, pod_labels("Job")), "{selector}");
    }
    let alerts = &of_kind(&objects, "PrometheusRule")["spec"];
    run(admin.command("promtool check rules /dev/stdin"), &alerts.to_string()).await;
    assert!(
        items(&alerts["groups"][0]["rules"])
            .all(|alert| text(&alert["expr"]).contains(r#"{job="epilogue",namespace="epilogue"}"#))
    );
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn the_chart_and_the_command_make_the_same_rbac_and_policies() {
    for (instance, namespaces, narrow) in
        [("default", vec![], ""), ("default", vec![], " --narrow"), ("blue", vec!["shop", "mla"], "")]
    {
        let mut values = everything_on();
        values["rbac"]["narrow"] = json!(!narrow.is_empty());
        (values["instance"], values["watchNamespaces"]) = (json!(instance), json!(namespaces));
        let (rendered, folder) = (render(&values).await.unwrap(), TempDir::new().unwrap());
        let rules =
            rendered.iter().find(|object| text(&object["metadata"]["name"]).starts_with("epilogue-rules")).unwrap();
        for (file, content) in rules["data"].as_object().unwrap() {
            std::fs::write(folder.path().join(file), text(content)).unwrap();
            let (part, name) = file.strip_prefix("class_").map_or(("rules", &**file), |name| ("classes", name));
            assert_eq!(documents(text(content))[0]["spec"], values[part][name.trim_end_matches(".yaml")]);
        }
        let print = async |words: String| {
            let words = format!("{words} --instance {instance} --plural Mouse.example.com=mice");
            documents(&run(manifests(&words, folder.path()), "").await)
        };

        let confined: String = namespaces.iter().map(|name| format!(" -n {name}")).collect();
        let printed = permissions(
            &print(format!("rbac --allow-wildcards --cluster-scoped Mouse.example.com{confined}{narrow}")).await,
        );
        // The chart may repeat, for one namespace or name, what it allows more widely.
        let is_for_teams = |object: &&Value| text(&object["metadata"]["name"]).starts_with("epilogue-namespacerules");
        let mut allowed =
            permissions(&rendered.iter().filter(|object| !is_for_teams(object)).cloned().collect::<Vec<_>>());
        allowed.retain(|line| {
            let words: Vec<_> = line.split(' ').collect();
            let wider = [
                format!("cluster {}", words[1..].join(" ")),
                format!("cluster {}", words[1..3].join(" ")),
                words[..3].join(" "),
            ];
            !wider.iter().any(|wider| wider != line && printed.contains(wider))
        });
        assert_eq!(allowed, printed);

        let policies = |objects: Vec<Value>| {
            let mut policies: Vec<_> =
                objects.into_iter().filter(|object| text(&object["kind"]).starts_with("Mutating")).collect();
            policies.iter_mut().for_each(|policy| _ = policy["metadata"].as_object_mut().unwrap().remove("labels"));
            policies.sort_by_key(|policy| format!("{}{}", policy["kind"], policy["metadata"]["name"]));
            policies
        };
        let (rendered, printed) = (policies(rendered), policies(print("admission".to_owned()).await));
        assert_eq!(rendered.len(), printed.len());
        rendered.iter().zip(&printed).for_each(|(rendered, printed)| assert_eq!(rendered, printed));
    }
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn the_kustomize_base_is_the_charts_default() {
    let home = TempDir::new().unwrap();
    let base = documents(&run(with(tool("kubectl", home.path()), "kustomize deploy/kustomize/base"), "").await);
    let chart = render(&json!({})).await.unwrap();
    for kind in ["Deployment", "PodDisruptionBudget"] {
        assert_eq!(of_kind(&base, kind)["spec"], of_kind(&chart, kind)["spec"]);
    }
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn the_network_policy_can_open_the_ports_that_the_rules_call() {
    let http = |url, auth| json!({"url": url, "methods": ["GET"], "auth": auth});
    let allow = json!({
        "http": [
            http("http://{{ object.spec.?host.orValue('a:1/') }}.svc:8081/a:2", json!({"oauth2": {"tokenUrl": "https://id:8443/token"}})),
            http("HTTP://[::1]/", json!({"login": {"url": "http://vault:8200/login"}})),
            http("https://s3", json!({"aws": {"fromEnvironment": true}})),
        ],
        "sql": [{"driver": "postgres", "address": "db"}, {"driver": "mysql", "address": "db"}, {"driver": "mysql", "address": "db:3307"}],
        "tcp": [{"address": "*.cache.svc:6379"}],
    });
    let values = |allow| {
        let policy = json!({"enabled": true, "egressFromRules": true, "egress": [{"ports": [{"port": 9}]}]});
        json!({"networkPolicy": policy, "rules": {"a": rule(json!({"allow": allow}))}})
    };
    let rendered = render(&values(allow)).await.unwrap();
    let egress = &of_kind(&rendered, "NetworkPolicy")["spec"]["egress"];
    let mut ports: Vec<_> =
        items(egress).flat_map(|rule| items(&rule["ports"])).map(|port| port["port"].as_u64().unwrap()).collect();
    ports.sort_unstable();
    assert_eq!(ports, [9, 53, 53, 80, 80, 443, 3306, 3307, 5432, 6379, 6443, 8081, 8200, 8443]);
    assert!(egress.to_string().contains("169.254.170.23/32"));
    let refusal = render(&values(json!({"tcp": [{"address": "cache:{{ object.spec.port }}"}]}))).await.unwrap_err();
    assert!(refusal.contains("rule a has a template for a port"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn slips_in_the_values_are_refused() {
    let wild = json!({"allow": {"kubernetes": [{"apiGroups": ["*"], "resources": ["pods"], "verbs": ["get"]}]}});
    for (values, why) in [
        (json!({"replicas": 1}), "replicas"),
        (json!({"classes": everything_on()["classes"]}), "classes need clusterRules.enabled"),
        (json!({"rules": {"a": rule(json!({"alow": {}}))}}), "alow"),
        (json!({"rules": {"a": {"spec": rule(json!({}))}}}), "plugin"),
        (json!({"rules": {"Not_A_Name": rule(json!({}))}}), "Not_A_Name"),
        (json!({"rules": {"a": rule(wild)}}), "rbac.allowWildcards"),
        (json!({"existingConfigMaps": ["rules"]}), "^epilogue-"),
        (json!({"existingConfigMaps": ["epilogue-rules"]}), "the chart's own"),
        (json!({"pluginVolume": {"plugins": ["big"]}}), "both a source and its plugins"),
    ] {
        let refusal = render(&values).await.unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn the_values_in_the_docs_render() {
    let page = repository_file("docs/install.md");
    let blocks: Vec<_> = page.split("```").filter_map(|block| block.strip_prefix("yaml\n# values.yaml\n")).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        render(&documents(block)[0]).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs helm: make test-install"]
async fn the_audit_log_goes_to_stdout_or_to_a_volume() {
    let fields = json!({"resource": {"id": "{{ object.metadata.name }}"}, "skipWhen": "false", "allowSkip": false});
    let claim = json!({"persistentVolumeClaim": {"claimName": "audit"}});
    for (source, path) in [(json!({}), "-"), (claim, "/var/log/epilogue/audit.jsonl")] {
        let values = json!({"auditLog": {"enabled": true, "source": source}, "rules": {"a": rule(fields.clone())}});
        let objects = render(&values).await.unwrap();
        let [host, hook] = ["Deployment", "Job"].map(|kind| &of_kind(&objects, kind)["spec"]["template"]["spec"]);
        let variable = (path != "-").then(|| json!([{"name": "EPILOGUE_AUDIT_LOG", "value": path}]));
        assert_eq!(host["containers"][0]["env"], json!(variable));
        assert_eq!(items(&host["containers"][0]["args"]).any(|argument| argument == "--audit-log=-"), path == "-");
        let has_audit = |list: &Value| items(list).any(|one| one["name"] == "audit");
        assert_eq!([&host["volumes"], &host["containers"][0]["volumeMounts"]].map(has_audit), [path != "-"; 2]);
        assert!(items(&hook["containers"][0]["args"]).any(|argument| argument == "--audit-log=-"));
    }
}
