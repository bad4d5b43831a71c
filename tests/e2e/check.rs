//! `epilogue check`, which needs no cluster.

use std::fs;
use std::path::Path;
use std::process::Command;

use epilogue_tests::{Build, Host, repository_file};
use serde_json::{Value, json};
use tempfile::TempDir;
use wit_component::ComponentEncoder;

pub const HEAD: &str =
    "apiVersion: epilogue.dev/v1\nkind: Rule\nmetadata: {name: a}\nspec:\n  match: [{apiVersion: v1, kind: Pod}]\n";

const LIST_PODS: &str = "  allow: {kubernetes: [{apiGroups: [''], resources: [pods], verbs: [list]}]}\n";

pub type Files<'a> = &'a [(&'a str, &'a [u8])];

pub fn directory(files: Files<'_>) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

/// Whether it succeeded, and what it printed on stdout and stderr.
pub fn run(command: &mut Command) -> (bool, String, String) {
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn check(path: &Path) -> (bool, String, String) {
    run(Host::command().arg("check").arg(path))
}

pub fn faults(files: Files<'_>) -> String {
    let (passed, _, stderr) = check(directory(files).path());
    assert!(!passed, "{stderr}");
    stderr
}

#[test]
fn the_example_rules_are_listed() {
    let (dns, doris) =
        (repository_file("plugins/http-call/dns-record.yaml"), repository_file("plugins/pvc-in-use/doris.yaml"));
    let kustomization = b"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
    let directory = directory(&[
        ("DNS.YML", dns.as_bytes()),
        ("doris.yaml", doris.as_bytes()),
        ("kustomization.yaml", kustomization),
    ]);
    let table = "\
RULE                         MODE     KINDS                   PLUGIN       FINALIZER                                      FILE
dns-record                   Active   Service                 http-call    epilogue.dev/dns-record                        DNS.YML
doris-cluster-claims         Active   PersistentVolumeClaim   pvc-in-use   selectdb.doris.com/pvc-finalizer (not added)   doris.yaml
doris-disaggregated-claims   Active   PersistentVolumeClaim   pvc-in-use   apache.doris.org/pvc-finalizer (not added)     doris.yaml
";
    let notice =
        "note: kustomization.yaml:1: skipped a Kustomization of kustomize.config.k8s.io/v1beta1, which is not a rule\n";
    assert_eq!(check(directory.path()), (true, table.to_owned(), notice.to_owned()));

    let (_, json, _) =
        run(Host::command().args(["check", "-o", "json", "--instance", "blue"]).arg(directory.path().join("DNS.YML")));
    let mut found: Value = json.parse().unwrap();
    assert!(found["rules"][0]["pluginDigest"].take().as_str().unwrap().starts_with("sha256:"));
    let rule = json!({
        "name": "dns-record", "file": "DNS.YML", "kinds": ["Service"], "plugin": "http-call", "pluginDigest": null,
        "mode": "Active", "finalizer": "blue.epilogue.dev/dns-record", "addsFinalizer": true,
    });
    assert_eq!(found, json!({"rules": [rule], "faults": [], "notices": []}));
}

#[test]
fn the_rules_in_the_docs_are_valid() {
    for page in [
        "README.md",
        "docs/rules.md",
        "docs/recipes.md",
        "docs/resources.md",
        "plugins/sdk/README.md",
        "plugins/http-call/README.md",
    ] {
        let text = repository_file(page);
        let rules: Vec<_> = text
            .split("```")
            .filter_map(|block| block.strip_prefix("yaml\n"))
            .filter(|block| block.starts_with("apiVersion"))
            .collect();
        let directory =
            directory(&[("rules.yaml", rules.join("---\n").as_bytes()), ("sweep.wasm", &Build::guest("sweep"))]);
        let (passed, _, stderr) = check(directory.path());
        assert!(passed, "{page}: {stderr}");
    }
    assert!(repository_file("plugins/sdk/README.md").contains(&repository_file("tests/guests/sweep/src/lib.rs")));
}

#[test]
fn a_bad_config_names_its_line() {
    for (config, fault) in [
        ("method: DELETE\n    uri: http://h/", "a.yaml:9: spec.config.uri: unknown field; did you mean `url`?"),
        ("url: http://h/", "a.yaml:7: spec.config.method: is required"),
        ("method: DELETE\n    url: h/records", "a.yaml:9: spec.config.url: must begin with http:// or https://"),
        (
            "- {method: GET, url: 'http://h/'}\n    - method: GET\n      url: http://h/\n      doneOn: {status: 99}",
            "a.yaml:11: spec.config[1].doneOn.status: must be",
        ),
        (
            "method: GET\n    url: http://h/\n    interval: 5",
            "a.yaml:10: spec.config.interval: \"5\" is not a duration",
        ),
        (
            "method: POST\n    url: http://h/\n    body: a={{ object.kind }}\n    headers: {content-type: application/x-www-form-urlencoded}",
            "a.yaml:10: spec.config.body: write a form as a mapping",
        ),
        ("method: GET\n    url: http://h/\n    poll:", "a.yaml:10: spec.config.poll: is empty"),
        (
            "method: GET\n    url: http://h/\n    doneOn:\n      status: 500\n      bodyContains: #404",
            "a.yaml:12: spec.config.doneOn.bodyContains: is empty",
        ),
        ("[]", "a.yaml:7: spec.config: the list of steps is empty"),
    ] {
        let rule = format!("{HEAD}  plugin: http-call\n  config:\n    {config}\n");
        let printed = faults(&[("a.yaml", rule.as_bytes())]);
        assert!(printed.starts_with(&format!("error: {fault}")) && printed.lines().count() == 1, "{printed}");
    }
}

#[test]
fn faults_between_files_and_in_files_as_a_whole() {
    let rule = |tail: &str| format!("{HEAD}  plugin: {tail}\n{LIST_PODS}").into_bytes();
    let good = rule("pvc-in-use");
    let rival = String::from_utf8(rule("pvc-in-use\n  finalizer: {name: epilogue.dev/a}"))
        .unwrap()
        .replace("{name: a}", "{name: b}");
    let cases: [(Files<'_>, &str); 8] = [
        (&[("a.yaml", &good), ("b.yaml", &good)], "b.yaml:3: metadata.name: a is already defined at a.yaml:3"),
        (
            &[("a.yaml", &good), ("b.yaml", rival.as_bytes())],
            "b.yaml:7: spec.finalizer.name: rule a at a.yaml:3 uses epilogue.dev/a too",
        ),
        (
            &[("a.yaml", &rule("http-cal"))],
            "a.yaml:6: spec.plugin: there is no http-cal.wasm beside the rule, and no bundled plugin has that name; the nearest is http-call",
        ),
        (
            &[("a.yaml", &rule("pvc-in-use\n  limits: {memory: 1Mi}"))],
            "a.yaml:7: spec.limits.memory: is 1Mi, and plugin pvc-in-use needs 2Mi just to start; set it to 4Mi or more",
        ),
        (&[("a.yaml", &good), ("unused.wasm", b"version https://git-lfs")], "unused.wasm: not a WebAssembly file"),
        (&[("a.yaml", &vec![b'#'; (1 << 20) + 1])], "a.yaml: is larger than the limit of 1Mi"),
        (&[("a\x1b[2J.yaml", b"[")], r"a\u{1b}[2J.yaml:1: not valid YAML"),
        (&[], "has no rules"),
    ];
    for (files, fault) in cases {
        let printed = faults(files);
        assert!(printed.contains(fault), "{printed}");
    }
}

#[test]
fn an_oversized_plugin_is_refused_unread() {
    let directory = directory(&[]);
    let path = directory.path().join("huge.wasm");
    fs::File::create(&path).unwrap().set_len(1 << 40).unwrap();
    assert!(check(&path).2.ends_with("huge.wasm: is larger than the limit of 64Mi\n"));
}

#[test]
fn a_plugin_describes_itself_as_a_module_and_as_a_component() {
    let module = Build::guest("pvc-in-use");
    let component = ComponentEncoder::default().module(&module).unwrap().encode().unwrap();
    for wasm in [module, component] {
        let directory = directory(&[("p.wasm", &wasm)]);
        let (passed, text, _) = check(&directory.path().join("p.wasm"));
        assert!(
            passed && text.starts_with("Name:         pvc-in-use\n") && text.contains("Needs:        list pods\n"),
            "{text}"
        );
    }
}

#[test]
fn the_release_layout_finds_its_plugins_wherever_it_is() {
    let rules = directory(&[("a.yaml", format!("{HEAD}  plugin: pvc-in-use\n{LIST_PODS}").as_bytes())]);
    let (root, binary) = Build::installed();
    let (link, plugins) = (rules.path().join("link"), root.path().join("share/epilogue/plugins"));
    std::os::unix::fs::symlink(&binary, &link).unwrap();
    let check = || run(Command::new(&link).env_clear().arg("check").arg(rules.path()));
    assert!(check().0, "the copy in the binary serves while there is no folder");

    fs::create_dir_all(&plugins).unwrap();
    assert!(check().2.contains("no bundled plugin has that name"));
    fs::write(plugins.join("pvc-in-use.wasm"), Build::guest("pvc-in-use")).unwrap();
    assert!(check().0);
}
