//! What `cargo install` leaves: one file, with no folder of plugins, no checkout and no tools.

use std::ffi::OsStr;
use std::process::Command;

use epilogue_tests::{Build, documented_rule, repository_path};
use serde_json::Value;

use crate::check::{directory, run};

fn alone<const N: usize>(arguments: [&OsStr; N]) -> (bool, String, String) {
    let (root, binary) = Build::installed();
    let cache = Build::bundled_dir().with_file_name("test-cache");
    run(Command::new(binary).env_clear().env("EPILOGUE_CACHE_DIR", cache).current_dir(root.path()).args(arguments))
}

#[test]
fn the_preview_rules_load_and_a_misspelt_plugin_gets_a_hint() {
    let rules = [&documented_rule("README.md", "bucket"), include_str!("../../examples/database.yaml")].join("---\n");
    let check = |rules: &str| {
        let folder = directory(&[("previews.yaml", rules.as_bytes())]);
        alone(["check".as_ref(), folder.path().as_ref(), "--output=json".as_ref()])
    };
    let (passed, stdout, stderr) = check(&rules);
    assert!(passed, "{stdout}{stderr}");
    assert_eq!(stdout.parse::<Value>().unwrap()["rules"][0]["plugin"], "s3-bucket");
    let (passed, stdout, _) = check(&rules.replace("s3-bucket", "s3-buckets"));
    assert!(!passed && stdout.contains("the nearest is s3-bucket"), "{stdout}");
}

#[test]
fn every_bundled_plugin_is_built_in_and_passes_its_cases() {
    let built: Vec<_> = Build::bundled_dir().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!built.is_empty());
    for name in built.iter().map(|file| file.file_stem().unwrap()) {
        let (passed, stdout, stderr) = alone(["test".as_ref(), repository_path("plugins").join(name).as_ref()]);
        assert!(passed, "{name:?}: run `make prebuilt`, and see catalog/bundle.rs\n{stdout}{stderr}");
    }
}
