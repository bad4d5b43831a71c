//! A command compiles as fast as it can, and the controller gently.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use epilogue_tests::{Build, Host, Scene, find, until, until_compiled};
use serde_json::json;
use tempfile::TempDir;

use super::compiling::{endless, entries, padded};
use crate::check::{directory, run};

/// In clock ticks, which are hundredths of a second.
const BUSY: i64 = 30;

/// The CPU time and the niceness of each thread that has done real work in the host's compiler.
fn busy_threads(host: &Host) -> Vec<(i64, i64)> {
    let of_threads = |process: &str, file: &str| -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
        threads.filter_map(|thread| fs::read_to_string(thread.path().join(file)).ok()).collect()
    };
    let children = of_threads(&host.id().to_string(), "children").join(" ");
    let threads = children.split_whitespace().flat_map(|child| of_threads(child, "stat")).map(|stat| {
        let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
        (fields[11].parse().unwrap(), fields[16].parse().unwrap())
    });
    threads.filter(|(time, _)| *time >= BUSY).collect()
}

#[tokio::test]
async fn commands_compile_on_several_cores_and_the_controller_on_one_at_low_priority() {
    let scene = Scene::new().await;
    scene.write("large.wasm", endless());
    scene.write_rule("main", json!({"plugin": "large", "config": {}}));
    scene.create("a", json!({})).await;
    let cores = std::thread::available_parallelism().unwrap().get();
    for command in ["check DIR", "test DIR", "try DIR configmap/a -n NS"] {
        let command = Host::spawn(&mut scene.command(&command.replace("DIR", scene.plugin_dir.to_str().unwrap())));
        until("several threads compile", async || (busy_threads(&command).len() >= cores.min(2)).then_some(())).await;
    }

    let host = Host::spawn(&mut scene.host_command());
    let is_under_way = |threads: &Vec<(i64, i64)>| threads.iter().any(|(time, _)| *time >= 2 * BUSY);
    let threads = until_compiled("the host compiles", async || Some(busy_threads(&host)).filter(is_under_way)).await;
    assert!(matches!(threads[..], [(_, 10..)]), "{threads:?}");
}

/// Returns what `check` wrote to stderr.
fn check(cache: &Path, wasm: &[u8]) -> String {
    let folder = directory(&[("p.wasm", wasm)]);
    let mut command = Host::command();
    // On one thread, Cranelift's hashes of the functions are the same at each run.
    command.env("RAYON_NUM_THREADS", "1").env("EPILOGUE_CACHE_DIR", cache);
    let (passed, _, stderr) = run(command.arg("check").arg(folder.path().join("p.wasm")));
    assert!(passed, "{stderr}");
    stderr
}

/// The cache's lists of functions, and its whole plugins.
fn cached(cache: &TempDir) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let is_functions = |entry: &PathBuf| entry.file_name().unwrap().to_str().unwrap().starts_with("functions-");
    entries(&entries(cache.path())[0]).into_iter().partition(is_functions)
}

#[test]
fn an_edit_reuses_the_compiled_functions_and_gives_the_same_code() {
    let (warm, cold) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    check(warm.path(), &padded());
    let functions = cached(&warm).0.remove(0);
    // The list is written again whenever a share of the functions had to be compiled.
    let compiles_functions = |wasm: &[u8]| {
        let before = File::open(&functions).unwrap();
        check(warm.path(), wasm);
        before.metadata().unwrap().ino() != fs::metadata(&functions).unwrap().ino()
    };
    let edited = super::replaced(padded(), b"the clock works", b"the clock ticks");
    assert!(!compiles_functions(&edited));
    check(cold.path(), &edited);
    let afresh = cached(&cold).1.remove(0);
    assert!(fs::read(functions.with_file_name(afresh.file_name().unwrap())).unwrap() == fs::read(afresh).unwrap());

    let mut damaged = fs::read(&functions).unwrap();
    damaged[100] ^= 1;
    fs::write(&functions, damaged).unwrap();
    assert!(compiles_functions(&padded()));
}

#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let (cache, folder) = (TempDir::new().unwrap(), directory(&[("p.wasm", &padded())]));
    let mut terminal = Command::new(find("script").unwrap());
    terminal.env_clear().env("TERM", "xterm").env("EPILOGUE", Build::host()).env("EPILOGUE_CACHE_DIR", cache.path());
    terminal.current_dir(folder.path()).args(["-qec", "\"$EPILOGUE\" check p.wasm", "/dev/null"]);
    let (passed, screen, _) = run(&mut terminal);
    assert!(passed && screen.contains("Compiling a plugin of 2 MB") && screen.contains("100%"), "{screen}");
    assert_eq!(check(cache.path(), &padded()), "");
}
