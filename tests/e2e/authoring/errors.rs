//! What is wrong with a plugin, or between a plugin and its rule, shows at load with the fix.

use epilogue_tests::{Build, Host, repository_file};
use serde_json::Value;
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::{LiftLowerAbi, ManglingAndAbi, Resolve};

use super::{case, replaced, test};
use crate::check::{HEAD, directory, faults, run};

/// A guest that imports and exports everything in an edited copy of the contract.
fn guest_of_other_wit(from: &str, to: &str) -> Vec<u8> {
    mangled_guest_of_other_wit(from, to, ManglingAndAbi::Standard32)
}

fn mangled_guest_of_other_wit(from: &str, to: &str, mangling: ManglingAndAbi) -> Vec<u8> {
    let wit = repository_file("wit/plugin.wit");
    assert!(wit.contains(from));
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", &wit.replace(from, to)).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let mut module = wit_component::dummy_module(&resolve, world, mangling);
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
    module
}

#[test]
fn a_guest_built_against_other_wit_is_refused_with_the_item_and_the_fix() {
    for (from, to, item) in [
        ("plugin@0.1.0;", "plugin@0.2.0;", "@0.2.0"),
        ("    rule: func() -> string;", "    mood: func() -> string;", "mood"),
        ("    cleanup: func(config: json) -> outcome;", "", "cleanup"),
        ("stalled(string),", "stalled(string), abandon,", "cleanup"),
        ("    export guest;", "", "epilogue:plugin/guest@0.1.0"),
    ] {
        let printed = faults(&[("other.wasm", &guest_of_other_wit(from, to))]);
        assert!(printed.starts_with("error: other.wasm: ") && printed.contains(item), "{to}: {printed}");
        assert!(printed.contains("build it against the world `plugin` of epilogue:plugin@0.1.0"), "{printed}");
    }
}

#[test]
fn a_plugin_that_needs_a_newer_host_is_told_each_missing_import() {
    let (rule, world) = ("    rule: func() -> string;", "world plugin {");
    for (from, to, missing) in [
        (
            rule,
            format!("{rule} mood: func(); weather: func();"),
            "`mood` from epilogue:plugin/attempt@0.1.0 and `weather` from epilogue:plugin/attempt@0.1.0",
        ),
        (
            "resource connection {",
            "resource connection { peek: func();".to_owned(),
            "`[method]connection.peek` from epilogue:plugin/tcp@0.1.0",
        ),
        (
            world,
            format!("interface mail {{ send: func(); }}\n{world} import mail;"),
            "`send` from epilogue:plugin/mail@0.1.0",
        ),
    ] {
        let module = mangled_guest_of_other_wit(from, &to, ManglingAndAbi::Legacy(LiftLowerAbi::Sync));
        let component = ComponentEncoder::default().module(&module).unwrap().encode().unwrap();
        let without_its_world = replaced(module.clone(), b"component-type", b"something-else");
        // As Rust, Python or JavaScript, and Go build it.
        for wasm in [module, component, without_its_world] {
            let printed = faults(&[("new.wasm", &wasm)]);
            let told = format!("error: new.wasm: needs a newer host: it imports {missing}, which this host (");
            assert!(printed.starts_with(&told) && printed.contains("upgrade the host"), "{printed}");
        }
    }
}

#[test]
fn imports_that_no_host_has_are_named() {
    let wasi = |version: &[u8]| replaced(Build::guest("puppet"), b"@0.2.12", version);
    let preview1 = |from: &[u8], to: &[u8]| replaced(Build::guest("preview1"), from, to);
    let foreign = "    export guest;\n    import acme:mail/outbox@1.0.0;\n}\npackage acme:mail@1.0.0 {\n    interface outbox { send: func(); }";
    for (wasm, fault) in [
        (
            guest_of_other_wit("    export guest;", foreign),
            "imports acme:mail/outbox@1.0.0, which this host does not provide",
        ),
        (wasi(b"@0.4.12"), "@0.4.12, and this host has WASI 0.2"),
        (preview1(b"wasi_snapshot_preview1", b"__wbindgen_placeholder"), "from JavaScript, through wasm-bindgen"),
        (preview1(b"\x06memory", b"\x06_start"), "-buildmode=c-shared"),
        (b"\0asm\x01\0\0\0".to_vec(), "does not export epilogue:plugin/guest@0.1.0"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "does not export epilogue:plugin/guest@0.1.0"),
    ] {
        let printed = faults(&[("other.wasm", &wasm)]);
        assert!(printed.starts_with("error: other.wasm: ") && printed.contains(fault), "{printed}");
    }
}

#[test]
fn the_line_that_unmet_needs_print_meets_them() {
    for (plugin, section) in
        [("pvc-in-use", "kubernetes"), ("http-call\n  config: {method: GET, url: 'http://h/'}", "http")]
    {
        let rule = format!("{HEAD}  plugin: {plugin}\n");
        let printed = faults(&[("a.yaml", rule.as_bytes())]);
        assert!(printed.starts_with("error: a.yaml:4: spec.allow: plugin "), "{printed}");
        let line = printed.split_once(&format!("allow.{section}: ")).unwrap().1;
        for mended in [format!("{rule}  allow:\n    {section}:\n      {line}"), format!("{rule}  mode: Release\n")] {
            let (passed, _, stderr) =
                run(Host::command().arg("check").arg(directory(&[("a.yaml", mended.as_bytes())]).path()));
            assert!(passed, "{stderr}");
        }
    }
}

#[test]
fn a_config_is_held_against_the_whole_schema_at_load_and_once_expanded() {
    let rule = format!("{HEAD}  plugin: puppet\n  config:\n    then: '{{{{ object.kind }}}}'\n    digit: 10\n");
    let printed = faults(&[("a.yaml", rule.as_bytes()), ("puppet.wasm", &Build::guest("puppet"))]);
    assert_eq!(printed, "error: a.yaml:9: spec.config.digit: 10 is greater than the maximum of 9\n");

    let (passed, printed) =
        test(&case("{digit: '{{ 5 + 5 }}'}", "attempts: [{outcome: stalled, reason: 'config.digit: 10 is greater'}]"));
    assert!(passed, "{printed}");
}

#[test]
fn a_check_that_a_template_put_off_comes_before_the_attempt() {
    let rule = format!(
        "{HEAD}  plugin: http-call\n  config: {{method: GET, url: h/records, interval: '{{{{ \"1s\" }}}}'}}\n  \
         allow: {{http: [{{url: 'http://h/', methods: [GET]}}]}}\n"
    );
    // The plugin's own `cleanup` would say `config/url`.
    let case = "object: {apiVersion: v1, kind: Pod, metadata: {name: a}}\nattempts: [{outcome: stalled, reason: 'config.url: must'}]";
    let folder = directory(&[("a.yaml", rule.as_bytes()), ("cases/a.yaml", case.as_bytes())]);
    let (passed, stdout, stderr) = run(Host::command().arg("test").arg(folder.path()));
    assert!(passed, "{stdout}{stderr}");
}

#[test]
fn a_trap_shows_the_panic_and_where_it_was() {
    let (passed, printed) = test(&case("{then: panic}", "attempts: [{outcome: done}]"));
    assert!(
        !passed && printed.contains("+ outcome: retry: the plugin crashed: panicked at tests/guests/puppet"),
        "{printed}"
    );
    let backtrace = printed.split_once("backtrace: ").unwrap().1;
    assert!(printed.contains("the strings are cut") && !backtrace.contains("panicking"), "{printed}");
    assert!(backtrace.contains("puppet") || backtrace.contains("cleanup"), "{printed}");
}

#[test]
fn the_schema_covers_rules_and_the_configs_of_bundled_and_local_plugins() {
    let folder = directory(&[("sweep.wasm", &Build::guest("sweep"))]);
    let (passed, stdout, stderr) = run(Host::command().arg("schema").arg(folder.path()));
    assert!(passed, "{stderr}");
    let schema: Value = stdout.parse().unwrap();
    for reference in stdout.split("\"$ref\": \"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(schema.pointer(reference).is_some(), "{reference}");
    }
    let config = |plugin: &str| {
        let choices = schema["$defs"]["Spec"]["allOf"].as_array().unwrap();
        let choice = choices.iter().find(|choice| choice["if"]["properties"]["plugin"]["const"] == plugin).unwrap();
        schema.pointer(&choice["then"]["properties"]["config"]["$ref"].as_str().unwrap()[1..]).unwrap()
    };
    assert!(
        config("sweep")["properties"]["label"].is_object()
            && config("run-job")["properties"]["jobTemplate"].is_object()
    );
    assert!(schema["$defs"]["Spec"]["properties"]["onUnmatch"].is_object());
}
