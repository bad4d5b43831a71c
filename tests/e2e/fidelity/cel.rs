//! The same expressions in a rule's template and in a ValidatingAdmissionPolicy.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use epilogue_tests::{Api, ControlPlane, Host, POD, Scene, until};
use serde_json::{Value, json};

use super::{items, offline};
use crate::check::{HEAD, directory, run};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
/// The API server evaluates a whole policy for each request.
const POLICY_SIZE: usize = 25;
const FAILED: &str = "it fails";
const DIFFERS: &str = "differs  ";

/// The expressions of `expressions.txt`, with `$$` replaced by each of the values after `for`.
fn expressions() -> Vec<String> {
    let lines = include_str!("expressions.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let expand = |line: &str| match line.split_once("  for  ") {
        Some((expression, values)) => values.split("  ").map(|value| expression.replace("$$", value)).collect(),
        None => vec![line.to_owned()],
    };
    lines.flat_map(expand).collect()
}

/// Kubernetes 1.34 evaluates these functions in a stored policy, and only the next release takes them in a new one.
fn is_new(expression: &str) -> bool {
    [".distinct(", ".flatten(", "lists.range(", ".reverse(", ".slice(", ".sort(", ".sortBy("]
        .iter()
        .any(|name| expression.contains(name))
}

fn pod(labels: Value) -> Value {
    let container = |name, image, cpu, memory| json!({"name": name, "image": image, "resources": {"limits": {"cpu": cpu, "memory": memory}}, "ports": [{"containerPort": 80}]});
    let annotations =
        json!({"url": "https://db.example.com:5432/shop?ssl=true", "range": "10.2.0.0/16", "zones": "b,a,c"});
    let containers =
        [container("web", "registry.example.com/web:1.20.3", "500m", "1Gi"), container("log", "log:v2", "2", "128Mi")];
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-12", "labels": labels, "annotations": annotations}, "spec": {"containers": containers}})
}

/// A policy can only answer with a line of text. This one shows the value, and what type it has.
fn as_text(expression: &str) -> String {
    format!("'%s'.format([[{}]])", expression.trim_start_matches(DIFFERS))
}

#[tokio::test]
async fn each_expression_has_the_value_that_an_api_server_gives_it() {
    let plane = ControlPlane::without_controllers().await.unwrap();
    let scene = Scene::on(&plane).await;
    let (new, old): (Vec<_>, Vec<_>) = expressions().into_iter().partition(|expression| is_new(expression));
    let (expressions, mut labels) = ([old.as_slice(), &new].concat(), Vec::new());
    for (number, chunk) in old.chunks(POLICY_SIZE).chain(new.chunks(POLICY_SIZE)).enumerate() {
        install(&plane, &scene, number, chunk).await;
        labels.extend(
            (0..chunk.len()).map(|index| json!({"policy": number.to_string(), "expression": index.to_string()})),
        );
    }
    let configs = expressions.iter().map(|expression| json!({"echo": format!("{{{{ {} }}}}", as_text(expression))}));
    let reports = offline(&pod(json!({})), &json!({}), &[], configs);

    let (mut differences, mut failures) = (String::new(), 0);
    for ((expression, report), labels) in expressions.iter().zip(reports).zip(labels) {
        let real = until("the policy is in force", async || refusal(&scene, &pod(labels.clone())).await).await;
        let ours = match &report {
            Ok(report) => report["echo"].as_str().unwrap(),
            // It loaded, and failed when it ran.
            Err(why) if why.contains("+ outcome: stalled") => FAILED,
            Err(why) => why,
        };
        failures += usize::from(real == FAILED);
        if let Some(expression) = expression.strip_prefix(DIFFERS) {
            let notices = check(&format!("dyn({expression}) == 0")).1["notices"].to_string();
            assert!(notices.contains("in Kubernetes"), "{expression}: {notices}");
            assert!(ours != real && ![ours, &real].contains(&FAILED), "{expression}: {ours}, {real}");
        } else if ours != real {
            differences += &format!("{expression}\n  here:       {ours}\n  Kubernetes: {real}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
    assert!(failures > 0 && failures * 4 < expressions.len(), "{failures} of {} fail", expressions.len());
}

async fn install(plane: &ControlPlane, scene: &Scene, number: usize, expressions: &[String]) {
    let validation = |(index, expression): (usize, &String)| {
        // The API server falls back on `message` if `messageExpression` fails.
        json!({"expression": format!("object.metadata.labels.expression != '{index}'"), "messageExpression": as_text(expression), "message": FAILED})
    };
    let name = format!("{}-cel-{number}", scene.namespace);
    let mut policy = policy(&name, expressions.iter().enumerate().map(validation).collect());
    if is_new(&expressions[0]) {
        (policy["apiVersion"], policy["kind"]) =
            ("admissionregistration.k8s.io/v1".into(), "ValidatingAdmissionPolicy".into());
        let [key, value] = [format!("/registry/validatingadmissionpolicies/{name}"), policy.to_string()]
            .map(|text| BASE64_STANDARD.encode(text));
        plane.etcd().await.call("POST", "/v3/kv/put", Some(&json!({"key": key, "value": value}))).await.unwrap();
    } else {
        scene.api.call("POST", POLICIES, Some(&policy)).await.unwrap();
    }
    let only_ours = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}},
        "objectSelector": {"matchLabels": {"policy": number.to_string()}},
    });
    let spec = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": only_ours});
    scene.api.call("POST", BINDINGS, Some(&json!({"metadata": {"name": name}, "spec": spec}))).await.unwrap();
}

fn policy(name: &str, validations: Value) -> Value {
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    json!({"metadata": {"name": name}, "spec": {"matchConstraints": {"resourceRules": [pods]}, "validations": validations}})
}

async fn refusal(scene: &Scene, pod: &Value) -> Option<String> {
    let (status, reply) =
        scene.api.send("POST", &format!("{}?dryRun=All", POD.path(&scene.namespace)), Some(pod)).await.unwrap();
    (status != 201).then(|| reply["message"].as_str().unwrap().split_once("denied request: ").unwrap().1.to_owned())
}

async fn compiles(api: &Api, expression: &str) -> bool {
    let policy = policy("trial", json!([{"expression": expression}]));
    api.send("POST", &format!("{POLICIES}?dryRun=All"), Some(&policy)).await.unwrap().0 == 201
}

/// Whether `epilogue check` accepts the condition, and what it has to say.
fn check(condition: &str) -> (bool, Value) {
    let allow = "{kubernetes: [{apiGroups: [''], resources: [pods], verbs: [list]}]}";
    let rule = format!("{HEAD}  plugin: pvc-in-use\n  allow: {allow}\n  skipWhen: {}\n", json!(condition));
    let folder = directory(&[("rule.yaml", rule.as_bytes())]);
    let (passed, stdout, _) = run(Host::command().args(["check", "-o", "json"]).arg(folder.path()));
    (passed, stdout.parse().unwrap())
}

#[tokio::test]
async fn check_warns_of_the_mixed_literals_that_an_api_server_refuses() {
    let api = ControlPlane::shared().api().await;
    for (condition, is_mixed) in [
        ("object.spec.priority in [1, 'high']", true),
        ("size([1, 2.0]) == 2", true),
        ("size({'a': 1, 'b': 'c'}) == 2", true),
        ("size([[1], ['a']]) == 2", true),
        ("size([dyn(1), dyn('a')]) == 2", false),
        ("'%d %s'.format([1, 'a']) != ''", false),
        ("object.kind in ['a', 'b']", false),
    ] {
        assert_eq!(compiles(&api, condition).await, !is_mixed, "{condition}");
        let (passed, findings) = check(condition);
        let is_warning = |notice: &Value| {
            notice["line"] == 8 && notice["message"].as_str().unwrap().contains("but not in Kubernetes")
        };
        assert!(passed && items(&findings["notices"]).iter().any(is_warning) == is_mixed, "{condition}: {findings}");
    }
}

#[tokio::test]
async fn a_function_that_kubernetes_does_not_know_is_refused_by_name() {
    let api = ControlPlane::shared().api().await;
    for (condition, name) in
        [("object.kind.isBlank()", "isBlank"), ("math.abs(1) == 1", "math.abs"), ("sets.same([1], [1])", "sets.same")]
    {
        assert!(!compiles(&api, condition).await, "{condition}");
        let (passed, findings) = check(condition);
        assert!(
            !passed && findings["faults"].to_string().contains(&format!("calls `{name}`, which is unknown")),
            "{findings}"
        );
    }
}

#[tokio::test]
async fn the_host_selects_by_a_mixed_list_and_by_the_libraries() {
    let scene = Scene::new().await;
    let when = "object.data.size in [1, '2Gi', '1Gi'] && quantity(object.data.size).isGreaterThan(quantity('1500Mi'))";
    scene.write_rule("main", json!({"match": [scene.entry(json!({"when": when}))]}));
    let _host = scene.start().await;
    scene.create("small", json!({"data": {"size": "1Gi"}})).await;
    scene.catch_up(json!({"data": {"size": "2Gi"}})).await;
    assert_eq!(scene.get("small").await["metadata"]["finalizers"], Value::Null);
}
