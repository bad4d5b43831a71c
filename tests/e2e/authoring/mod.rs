//! The commands for plugin authors.

mod cases;
mod compatibility;
mod compiling;
mod errors;
mod reports;
mod try_out;
mod waiting;

use epilogue_tests::{Build, Host, repository_path};

use crate::check::{directory, run};

const PUPPET_RULE: &str = "\
apiVersion: epilogue.dev/v1
kind: Rule
metadata: {name: main}
spec:
  match: [{apiVersion: v1, kind: Pod}]
  plugin: puppet
  allow:
    http: [{url: 'https://api.example.com/records', methods: [GET, POST, DELETE]}]
    kubernetes: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]
";

/// A case for the puppet with this config.
fn case(config: &str, rest: &str) -> String {
    format!(
        "object: {{apiVersion: v1, kind: Pod, metadata: {{name: a, namespace: shop}}}}\nspec: {{config: {config}}}\n{rest}\n"
    )
}

/// Whether the puppet passes these cases, and all that `epilogue test` printed.
fn test(cases: &str) -> (bool, String) {
    test_with(&Build::guest("puppet"), cases)
}

fn test_with(wasm: &[u8], cases: &str) -> (bool, String) {
    let folder =
        directory(&[("rule.yaml", PUPPET_RULE.as_bytes()), ("puppet.wasm", wasm), ("cases/a.yaml", cases.as_bytes())]);
    let (passed, stdout, stderr) = run(Host::command().arg("test").arg(folder.path()));
    (passed, stdout + &stderr)
}

/// Overwrites each occurrence in a binary.
fn replaced(mut wasm: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    let starts: Vec<_> = (0..wasm.len()).filter(|start| wasm[*start..].starts_with(from)).collect();
    assert!(!starts.is_empty(), "{} is not in the guest", from.escape_ascii());
    starts.into_iter().for_each(|start| wasm[start..start + from.len()].copy_from_slice(to));
    wasm
}
