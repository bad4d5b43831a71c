//! `epilogue new` itself, which needs no tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use epilogue_tests::{Host, Ran, find, repository_file, repository_path};
use tempfile::TempDir;

use super::project::{Project, files_in};

async fn new(folder: &Path, arguments: &[&str]) -> Ran {
    let mut command = Host::command();
    command.current_dir(folder).arg("new").args(arguments);
    Ran::from(command).await
}

/// The source files of a folder of the repository, without what an editor or a tool leaves there.
fn sources(folder: &str) -> Vec<PathBuf> {
    let is_litter = |part: &str| part.starts_with('.') && part != ".gitignore" || part == "__pycache__";
    let is_source = |file: &PathBuf| !file.iter().any(|part| is_litter(part.to_str().unwrap()));
    files_in(&repository_path(folder)).into_iter().filter(is_source).collect()
}

#[tokio::test]
async fn a_project_carries_its_whole_template_the_sdk_and_the_contract() {
    for (language, sdk) in [
        ("rust", "plugins/sdk"),
        ("python", "plugins/sdks/python"),
        ("js", "plugins/sdks/js"),
        ("ts", "plugins/sdks/js"),
        ("go", "plugins/sdks/go"),
    ] {
        let project = Project::new(language).await;
        for (ours, theirs) in [("wit", "wit"), (sdk, "sdk/epilogue")] {
            assert_eq!(files_in(&project.folder.join(theirs)), sources(ours), "see new/files.rs");
            for file in sources(ours).iter().map(|file| file.display()) {
                assert_eq!(project.read(&format!("{theirs}/{file}")), repository_file(&format!("{ours}/{file}")));
            }
        }
        for file in [sources("plugins/templates/common"), sources(&format!("plugins/templates/{language}"))].concat() {
            let content = project.read(file.to_str().unwrap().trim_end_matches(".in"));
            assert!(!content.contains("my-plugin") && !content.contains("SOURCE_FILE"), "{content}");
        }
    }
    let version = format!("\nversion = \"{}\"\n", env!("CARGO_PKG_VERSION"));
    assert!(repository_file("plugins/sdk/Cargo.toml").contains(&version), "the SDK has the host's version");
}

#[tokio::test]
async fn a_bad_name_or_language_writes_nothing() {
    let home = TempDir::new().unwrap();
    for name in ["My Plugin", "my_plugin", "1st", "a-", "a.b", "é", "a\u{1b}[2J", "a/B", "null", &"a".repeat(64)] {
        let ran = new(home.path(), &[name]).await;
        assert!(!ran.says(1, &["cannot name a plugin"]).stderr.contains('\u{1b}'));
    }
    new(home.path(), &["a", "--lang", "cobol"]).await.says(2, &["rust, python, js, go, ts"]);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn only_a_new_or_empty_folder_is_used() {
    let home = TempDir::new().unwrap();
    let at = |path: &str| home.path().join(path);
    fs::create_dir(at("used")).unwrap();
    fs::write(at("used/.notes"), "mine").unwrap();
    fs::write(at("file"), "mine").unwrap();
    std::os::unix::fs::symlink("nowhere", at("link")).unwrap();
    new(home.path(), &["used"]).await.says(1, &["used is not empty"]);
    new(home.path(), &["file"]).await.says(1, &["cannot use file"]);
    new(home.path(), &["link"]).await.says(1, &["cannot write link"]);
    assert_eq!(files_in(home.path()), ["file", "link", "used/.notes"].map(PathBuf::from));
    assert_eq!(["file", "used/.notes"].map(|file| fs::read_to_string(at(file)).unwrap()), ["mine"; 2]);

    fs::create_dir(at("empty")).unwrap();
    new(&at("empty"), &["."]).await.says(0, &["Created empty", "src/lib.rs"]);
    new(home.path(), &["my work/sweep/", "--lang", "JavaScript"]).await.says(0, &["plugin.js", "cd 'my work/sweep/'"]);
    assert!(fs::read_to_string(at("my work/sweep/rule.yaml")).unwrap().contains("plugin: sweep\n"));
}

#[tokio::test]
async fn a_write_that_fails_leaves_no_half_project() {
    let home = TempDir::new().unwrap();
    let mut command = Command::new("sh");
    // The first files fit in the limit, and the SDK does not.
    command.current_dir(home.path()).args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" new deep/sweep"]);
    command.arg(Host::command().get_program());
    Ran::from(command).await.says(1, &["cannot write deep/sweep/sdk"]);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_missing_tool_is_named() {
    let path = TempDir::new().unwrap();
    std::os::unix::fs::symlink(find("find").unwrap(), path.path().join("find")).unwrap();
    for (language, tool) in [("rust", "Rust 1.95"), ("python", "Python 3.11"), ("js", "Node.js 20"), ("go", "Go 1.24")]
    {
        let project = Project::new(language).await;
        let mut make = Command::new(find("make").unwrap());
        make.env_clear().env("PATH", path.path()).current_dir(&project.folder);
        Ran::from(make).await.says(2, &[&format!("This plugin needs {tool}")]);
    }
}
