//! `epilogue test`

use std::fs;

use epilogue_tests::{Host, repository_file};
use serde_json::{Value, json};

use super::{case, repository_path, test};
use crate::check::{directory, run};

const URL: &str = "https://api.example.com/records/a";

#[test]
fn every_bundled_plugin_has_cases_and_passes_them() {
    for folder in fs::read_dir(repository_path("plugins")).unwrap().map(|entry| entry.unwrap().path()) {
        if folder.join("Cargo.toml").exists() && !folder.ends_with("sdk") {
            let (passed, stdout, stderr) = run(Host::command().arg("test").arg(&folder));
            let is_clean = passed && stdout.contains("ok    ") && !stdout.contains("warning: ");
            assert!(is_clean, "{}: {stdout}{stderr}", folder.display());
        }
    }
}

#[test]
fn the_case_in_the_docs_passes_however_it_is_saved() {
    let page = repository_file("docs/testing.md");
    let case = page.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    let (rule, windows) =
        (repository_file("plugins/http-call/dns-record.yaml"), format!("\u{feff}{}", case.replace('\n', "\r\n")));
    let folder = directory(&[
        ("rule.yaml", rule.as_bytes()),
        ("cases/a.yaml", case.as_bytes()),
        ("cases/b.YML", windows.as_bytes()),
    ]);
    let counts = |arguments: &[&str]| {
        let (_, stdout, _) =
            run(Host::command().current_dir(folder.path()).args(["test", "-o", "json"]).args(arguments));
        let results: Value = stdout.parse().unwrap();
        json!([results["passed"], results["failed"], results["cases"][0]["secondRun"][0]["steps"][0]["reply"]])
    };
    assert_eq!(counts(&[]), json!([2, 0, "404"]));
    assert_eq!(counts(&["--case", "b.YML"]), json!([1, 0, "404"]));
    let (passed, _, stderr) = run(Host::command().args(["test", "--case", "nothing"]).arg(folder.path()));
    assert!(!passed && stderr.contains("has no case with \"nothing\" in its name"), "{stderr}");
}

#[test]
fn a_difference_fails_with_a_diff_and_its_line() {
    let config = format!(
        "{{then: stall, calls: [{{wasiHttp: {{method: GET, url: '{URL}'}}}}, {{kube: {{verb: get, kind: Secret, name: s}}}}, \
         {{kube: {{verb: create, kind: ConfigMap, body: {{metadata: {{name: m}}, data: {{a: b, c: d}}}}}}}}]}}"
    );
    let expected = "\
http: [{request: GET *}]
attempts:
  - calls:
      - GET */records/a
      - get Secret s -n shop
      - {call: create ConfigMap m -n shop, body: {data: {a: x}}}
    outcome: done";
    let (passed, printed) = test(&case(&config, expected));
    let diff = r#"FAIL  cases/a.yaml (cases/a.yaml:1)
      cases/a.yaml:5: attempt 1 differs (- expected, + actual)
        GET */records/a
      - get Secret s -n shop
      + get Secret s -n shop (denied)
        create ConfigMap m -n shop
          body: {
            "data": {
      -       "a": "x"
      +       "a": "b"
            }
          }
      - outcome: done
      + outcome: stalled: the puppet is stuck\u{1b}[2J here
"#;
    assert!(!passed && printed.starts_with(diff) && printed.ends_with("0 passed, 1 failed\n"), "{printed}");

    let mended = expected.replace("s -n shop", "s -n shop (denied)").replace("a: x", "a: b").replace("done", "stalled");
    assert!(test(&case(&config, &mended)).0);
    for slip in [mended.replace("      - GET */records/a\n", ""), format!("{mended}\n    reason: another")] {
        assert!(!test(&case(&config, &slip)).0, "{slip}");
    }
}

#[test]
fn a_plugin_that_cannot_bear_a_second_run_fails() {
    let generates = "{calls: [{kube: {verb: create, kind: ConfigMap, body: {metadata: {generateName: receipt-}}}}]}";
    let (passed, printed) = test(&case(generates, "attempts: [{outcome: done}]"));
    assert!(!passed && printed.contains("not idempotent") && printed.contains("ConfigMap/shop/receipt-"), "{printed}");

    let rule = repository_file("plugins/http-call/dns-record.yaml");
    let fears_404 = |again: &str| {
        let case = format!(
            "object: {{apiVersion: v1, kind: Service, metadata: {{name: a, labels: {{dns: managed}}}}, spec: {{type: LoadBalancer}}}}\n\
             spec: {{config: {{method: DELETE, url: 'https://dns.example.com/v1/records/a', doneOn: {{status: 204}}}}}}\n\
             http: [{{request: DELETE *, status: 204}}]\nattempts: [{{outcome: done}}]\n{again}"
        );
        let folder = directory(&[("rule.yaml", rule.as_bytes()), ("cases/a.yaml", case.as_bytes())]);
        run(Host::command().arg("test").arg(folder.path()))
    };
    let (passed, stdout, _) = fears_404("");
    assert!(!passed && stdout.contains("not idempotent") && stdout.contains("answered 404"), "{stdout}");
    assert!(fears_404("again: {http: [{request: DELETE *, status: 204}]}").0);
}

#[test]
fn a_slip_in_a_case_names_its_line() {
    let done = "attempts: [{outcome: done}]";
    let sends = format!("{{calls: [{{http: {{method: GET, url: '{URL}'}}}}]}}");
    for (case, fault) in [
        (
            case("{}", "attempts: [{outcom: done}]"),
            "a.yaml:3: attempts[0].outcom: unknown field; did you mean `outcome`?",
        ),
        (case("{}", "attempts: [{outcome: ok}]"), "a.yaml:3: attempts[0].outcome: \"ok\" is not one of done, wait"),
        (case("{}", "attempts: []"), "a.yaml:3: attempts: needs at least one attempt"),
        (case("{}", "attempts: [{outcome: done}, {outcome: done}]"), "no attempt follows one that is done"),
        (case("{thn: wait}", done), "a.yaml:2: spec.config.thn: unknown field"),
        (case("{}", done).replace("Pod", "Node"), "a.yaml:1: object: rule main does not match it"),
        (
            case("{}", &format!("cluster: [{{kind: Pod}}]\n{done}")),
            "a.yaml:3: cluster[0]: needs apiVersion, kind and metadata.name",
        ),
        (case("{}", "attempts: [{given: {remove: [Pod/b]}, outcome: done}]"), "there is no Pod/b"),
        (case(&sends, done), &format!("add under http: - {{request: \"GET {URL}\"")),
        (String::new(), "has no case"),
    ] {
        let (passed, printed) = test(&case);
        assert!(!passed && printed.contains(fault), "{case}: {printed}");
    }
}

#[test]
fn a_star_does_not_cover_for_a_denial() {
    let config = "{calls: [{kube: {verb: get, kind: Secret, name: s}}]}";
    for (call, passes) in [("get Secret *", false), ("get Secret * (denied)", true)] {
        let (passed, printed) = test(&case(config, &format!("attempts: [{{calls: [{call}], outcome: done}}]")));
        assert_eq!(passed, passes, "{printed}");
    }
}

#[test]
fn what_nothing_used_is_a_warning_with_its_line() {
    let config =
        format!("{{calls: [{{http: {{method: DELETE, url: '{URL}'}}}}, {{kube: {{verb: list, kind: ConfigMap}}}}]}}");
    let rest = "\
kinds:
  - {apiVersion: v1, kind: Pod, plural: pods}
  - {apiVersion: v1, kind: ConfigMap, plural: configmaps}
  - {apiVersion: example.com/v1, kind: Cactus, plural: cacti}
http:
  - {request: DELETE *, status: 204}
  - {request: DELETE *, status: 500}
  - {request: GET *}
sql: [{statement: SELECT 1}]
attempts: [{given: {tcp: [{address: 'cache:1', send: PING}]}, outcome: done}]
again: {http: [{request: DELETE *, status: 404}, {request: POST *}]}";
    let expected = "\
ok    cases/a.yaml
      warning: cases/a.yaml:6: kinds[2]: no object or call used Cactus of example.com/v1
      warning: cases/a.yaml:9: http[1]: no call used this reply to DELETE *
      warning: cases/a.yaml:10: http[2]: no call used this reply to GET *
      warning: cases/a.yaml:13: again.http[1]: no call used this reply to POST *
      warning: cases/a.yaml:11: sql[0]: no call used this reply to SELECT 1
      warning: cases/a.yaml:12: attempts[0].given.tcp[0]: no call used this reply to PING at cache:1

1 passed, 0 failed
";
    assert_eq!(test(&case(&config, rest)), (true, expected.to_owned()));
}

#[test]
fn a_mode_that_runs_no_cleanup_is_a_warning() {
    let (passed, printed) = test(&case("{}, mode: Release", "attempts: [{outcome: done}]"));
    assert!(passed && printed.contains("mode Release, in which the host runs no cleanup"), "{printed}");
}

#[test]
fn a_write_that_the_api_server_would_ignore_is_a_warning() {
    let allow = "allow: {kubernetes: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]}";
    let create =
        "{kube: {verb: create, apiVersion: example.com/v1, kind: Fern, body: {metadata: {name: a}, status: {a: b}}}}";
    let patch =
        "{kube: {verb: patch, apiVersion: example.com/v1, kind: Fern, name: a, body: {metadata: {lables: {a: b}}}}}";
    let warnings = |kinds: &str| {
        let rest = format!("kinds: [{kinds}]\nattempts: [{{outcome: wait}}]");
        let (passed, printed) = test(&case(&format!("{{then: wait, calls: [{create}, {patch}]}}, {allow}"), &rest));
        assert!(passed, "{printed}");
        ["a Fern has no field metadata.lables", "give it `subresources: []` under `kinds`"]
            .map(|text| printed.contains(text))
    };
    assert_eq!(warnings(""), [true, true]);
    assert_eq!(warnings("{apiVersion: example.com/v1, kind: Fern, subresources: []}"), [true, false]);
    assert_eq!(warnings("{apiVersion: example.com/v1, kind: Fern, validate: false}"), [false, true]);
}

#[test]
fn a_namespace_goes_between_attempts_once_nothing_in_it_is_held() {
    let case = "\
object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: previews, labels: {example.com/preview: a}}}
spec:
  config: {stages: [{apiVersion: v1, kind: Namespace, name: pr-7}]}
  allow: {kubernetes: [{apiGroups: [''], resources: [namespaces], verbs: [get, delete], namespaces: ['*']}]}
cluster:
  - {apiVersion: v1, kind: Namespace, metadata: {name: pr-7}}
  - {apiVersion: v1, kind: Secret, metadata: {name: free, namespace: pr-7}}
  - {apiVersion: v1, kind: Secret, metadata: {name: held, namespace: pr-7, finalizers: [example.com/hold]}}
attempts:
  - {outcome: wait}
  - {given: {remove: [Secret/free]}, outcome: wait}
  - {given: {patch: {Secret/held: {metadata: {finalizers: null}}}}, outcome: done}";
    let rule = repository_file("plugins/delete-related/preview.yaml");
    let folder = directory(&[("rule.yaml", rule.as_bytes()), ("cases/a.yaml", case.as_bytes())]);
    let (passed, stdout, stderr) = run(Host::command().arg("test").arg(folder.path()));
    assert!(passed, "{stdout}{stderr}");
}
