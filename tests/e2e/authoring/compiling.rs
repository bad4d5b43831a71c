//! Large plugins, and the cache of compiled code.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use epilogue_tests::{Build, Host, OURS, Scene, finalizers, until, until_compiled};
use serde_json::json;
use tempfile::TempDir;

use crate::check::{directory, run};

fn number(value: usize) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], number(value >> 7)].concat() }
}

fn sized(content: &[u8]) -> Vec<u8> {
    [&number(content.len()), content].concat()
}

fn section(id: u8, content: &[u8]) -> Vec<u8> {
    [vec![id], sized(content)].concat()
}

/// A component with five million calls in it, which no test waits for.
pub fn endless() -> Vec<u8> {
    const FUNCTIONS: usize = 10_000;
    let body = sized(&[vec![0], [0x10, 0].repeat(500), vec![0x0b]].concat());
    let module = [
        b"\0asm\x01\0\0\0".to_vec(),
        section(1, &[1, 0x60, 0, 0]),
        section(3, &[number(FUNCTIONS), vec![0; FUNCTIONS]].concat()),
        section(10, &[number(FUNCTIONS), body.repeat(FUNCTIONS)].concat()),
    ];
    [b"\0asm\x0d\0\x01\0".to_vec(), section(1, &module.concat())].concat()
}

/// A working plugin that counts as large, and that no cache has seen.
pub fn padded() -> Vec<u8> {
    let padding = [sized(fastrand::u64(..).to_string().as_bytes()), vec![0; 2 << 20]].concat();
    [Build::guest("preview1"), section(0, &padding)].concat()
}

#[tokio::test]
async fn a_large_plugin_delays_only_the_rules_that_have_nothing_else_to_run() {
    let scene = Scene::new().await;
    scene.write("own.wasm", Build::guest("http-call"));
    let own = |path| json!({"plugin": "own", "config": {"method": "DELETE", "url": scene.url(path)}});
    scene.write_rule("main", own("/old"));
    let host = Host::spawn(scene.host_command().args(["--poll-interval", "24h", "--log-level", "debug"]));
    host.ready().await;

    let wasm = endless();
    scene.write("own.wasm", &wasm);
    host.logs(&format!("bytes={}", wasm.len())).await;
    scene.write_rule("main", own("/new"));
    // It queues behind the endless one.
    scene.write("large.wasm", padded());
    let only = |label: &str| json!([scene.entry(json!({"labelSelector": label}))]);
    scene.write_rule("large", json!({"plugin": "large", "config": {}, "match": only("large")}));
    scene.write_rule("small", json!({"match": only("small")}));
    scene
        .create("a", json!({"metadata": {"labels": {"large": "", "small": ""}, "finalizers": ["epilogue.dev/large"]}}))
        .await;
    scene.wait("a", "is protected", |object| finalizers(object).len() == 3).await;
    scene.delete("a").await;
    scene.has_finalizers("a", &["epilogue.dev/large"]).await;
    scene.held_by("large", "a", "waiting", "still loading").await;
    assert!(scene.backend.lines().contains(&"DELETE /old".to_owned()), "the working version stays");

    scene.write("own.wasm", Build::guest("http-call"));
    until_compiled("a is gone", async || scene.api.get(&scene.path("a")).await.is_none().then_some(())).await;
    scene.doomed("b").await;
    scene.gone("b").await;
    assert_eq!(scene.backend.lines().last().unwrap(), "DELETE /new");
}

#[tokio::test]
async fn a_rule_that_has_worked_goes_on_protecting_when_a_late_plugin_refuses_its_config() {
    let scene = Scene::new().await;
    scene.write("large.wasm", Build::guest("http-call"));
    let good = scene.rule("main", json!({"plugin": "large", "match": scene.labelled()}));
    scene.write("main.yaml", &good);
    let host = scene.start().await;
    scene.ledger("the rule at work", |ledger| ledger["rules"]["main"]["standing"] == "working").await;
    drop(host);

    // The plugin arrives only after the ledger has called the rule loading.
    scene.write("large.wasm", endless());
    scene.write("main.yaml", good.replace("\"interval\"", "\"intervall\""));
    let host = Host::spawn(&mut scene.host_command());
    scene.ledger("the rule loading", |ledger| ledger["rules"]["main"]["standing"] == "loading").await;
    drop(host);
    scene.write("large.wasm", Build::guest("http-call"));
    let _host = scene.start().await;
    scene.problem("intervall").await;
    scene.protected("a", epilogue_tests::labelled()).await;
}

#[tokio::test]
async fn a_pause_does_not_wait_for_a_plugin() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.write("http-call.wasm", endless());
    host.logs("loading in the background").await;

    let loads = host.lines("loaded the plugin directory").len().max(2);
    scene.write_rule("main", json!({"mode": "Paused"}));
    host.logs_times(loads + 1, "loaded the plugin directory").await;
    scene.doomed("a").await;
    scene.held("a", "paused", "").await;
    assert_eq!((finalizers(&scene.get("a").await), scene.backend.lines()), (vec![OURS], vec![]));

    scene.write_rule("main", json!({}));
    scene.held("a", "waiting", "still loading").await;
    scene.protected("b", json!({})).await;
}

#[tokio::test]
async fn a_host_works_but_is_not_ready_while_a_plugin_loads_and_a_failure_is_reported() {
    let scene = Scene::new().await;
    scene.write("large.wasm", endless());
    scene.write_rule("large", json!({"plugin": "large", "config": {}}));
    scene.write_rule("main", json!({}));
    let host = Host::spawn(&mut scene.host_command());
    assert_eq!(finalizers(&scene.doomed("a").await), ["epilogue.dev/large", OURS]);
    scene.has_finalizers("a", &["epilogue.dev/large"]).await;
    assert_eq!(host.probe("/readyz").await, 503);

    scene.write("large.wasm", &endless()[..2 << 20]);
    host.logs("large.wasm: damaged or incomplete").await;
    until("the host is ready", async || (host.probe("/readyz").await == 200).then_some(())).await;
}

fn check(cache: &Path, guest: &str) {
    let folder = directory(&[("p.wasm", &Build::guest(guest))]);
    let (passed, stdout, stderr) =
        run(Host::command().arg("check").arg(folder.path().join("p.wasm")).arg("--cache-dir").arg(cache));
    assert!(passed && stdout.starts_with(&format!("Name:         {guest}\n")), "{stdout}{stderr}");
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn compiled_code_is_reused_unless_it_is_damaged_or_others_could_have_written_it() {
    let (cache, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    check(cache.path(), "frozen");
    check(other.path(), "preview1");
    let only_entry = |cache: &TempDir| entries(&entries(cache.path())[0]).remove(0);
    let entry = only_entry(&cache);
    let code = fs::read(&entry).unwrap();
    let is_rebuilt_after = |change: &dyn Fn()| {
        change();
        // Held open, so that its inode is not used again.
        let before = File::open(&entry).unwrap();
        check(cache.path(), "frozen");
        before.metadata().unwrap().ino() != fs::symlink_metadata(&entry).unwrap().ino()
    };
    assert!(!is_rebuilt_after(&|| ()));

    let mut flipped = code.clone();
    flipped[code.len() / 4] ^= 1;
    for damaged in [flipped, code[..code.len() / 2].to_vec(), Vec::new(), fs::read(only_entry(&other)).unwrap()] {
        assert!(is_rebuilt_after(&|| fs::write(&entry, &damaged).unwrap()));
    }
    assert!(is_rebuilt_after(&|| fs::set_permissions(&entry, Permissions::from_mode(0o664)).unwrap()));
    assert!(!is_rebuilt_after(&|| ()));
    assert_eq!(fs::metadata(entry.parent().unwrap()).unwrap().mode() & 0o777, 0o700);
}

#[test]
fn the_cache_drops_what_was_used_longest_ago() {
    let cache = TempDir::new().unwrap();
    check(cache.path(), "preview1");
    let folder = entries(cache.path()).remove(0);
    let plant = |name: &str, mebibytes: u64, days: u64| {
        let file = File::create(folder.join(name)).unwrap();
        file.set_len(mebibytes << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600)).unwrap();
    };
    plant("newer.cwasm", 300, 1);
    plant("older.cwasm", 300, 2);
    plant("notes.txt", 0, 99);
    check(cache.path(), "frozen");
    assert_eq!(["newer.cwasm", "older.cwasm", "notes.txt"].map(|name| folder.join(name).exists()), [true, false, true]);
    assert_eq!(entries(&folder).len(), 4);
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_costs_a_warning() {
    let scene = Scene::new().await;
    scene.write("small.wasm", Build::guest("preview1"));
    scene.write_rule("main", json!({"plugin": "small", "config": {}}));
    // Below a file, where not even root can write.
    let host = Host::spawn(scene.host_command().arg("--cache-dir").arg(scene.plugin_dir.join("main.yaml/cache")));
    scene.doomed("a").await;
    scene.gone("a").await;
    assert!(host.logs("cannot keep compiled code").await.contains("--cache-dir"));
}
