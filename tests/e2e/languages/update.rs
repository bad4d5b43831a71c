//! `epilogue new --update`, which needs no tools.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use epilogue_tests::{Build, Host, Ran, repository_file};
use tempfile::TempDir;

use super::project::{Project, files_in};

async fn update(folder: &Path, temporary: &Path, arguments: &[&str]) -> Ran {
    let mut command = Host::command();
    command.current_dir(folder).env("TMPDIR", temporary).args(["new", "--update"]).args(arguments);
    Ran::from(command).await
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    files_in(folder).into_iter().map(|file| (file.clone(), fs::read_to_string(folder.join(file)).unwrap())).collect()
}

fn inodes(folder: &Path) -> Vec<u64> {
    files_in(folder).into_iter().map(|file| folder.join(file).metadata().unwrap().ino()).collect()
}

#[tokio::test]
async fn the_sdk_and_the_contract_are_refreshed_and_nothing_else_is_touched() {
    for (language, sdk, extension) in
        [("rust", "src/", "rs"), ("python", "", "py"), ("js", "", "js"), ("ts", "", "js"), ("go", "", "go")]
    {
        let (project, temporary) = (Project::new(language).await, TempDir::new().unwrap());
        let at = |file: &str| project.folder.join(file);
        let [edited, absent, own] = ["http", "tcp", "own"].map(|name| format!("sdk/epilogue/{sdk}{name}.{extension}"));
        for file in ["Makefile", "rule.yaml", &own] {
            fs::write(at(file), "the author's").unwrap();
        }
        fs::remove_file(at("README.md")).unwrap();
        let wanted = contents(&project.folder);
        let old_contract = repository_file("tests/frozen/0.1.0/plugin.wit");
        fs::write(at("wit/plugin.wit"), &old_contract).unwrap();
        fs::write(at(&edited), "an edit").unwrap();
        fs::remove_file(at(&absent)).unwrap();

        let ran = update(&project.folder, temporary.path(), &[]).await;
        ran.says(
            0,
            &[
                "updated wit/plugin.wit",
                &format!("updated {edited}"),
                &format!("added {absent}"),
                &format!("left {own}"),
            ],
        );
        assert!(contents(&project.folder) == wanted, "{language}: {ran:?}");
        assert_eq!(at(&edited).metadata().unwrap().mode(), at("Makefile").metadata().unwrap().mode());
        let backup = ran.stdout.split_once("replaced are in ").unwrap().1.trim_end_matches(".\n");
        let replaced = [(edited.into(), "an edit".to_owned()), ("wit/plugin.wit".into(), old_contract)];
        assert!(contents(Path::new(backup)) == replaced.into());

        let before = inodes(&project.folder);
        update(temporary.path(), temporary.path(), &[project.folder.to_str().unwrap()]).await.says(0, &["are already"]);
        assert_eq!((inodes(&project.folder), temporary.path().read_dir().unwrap().count()), (before, 1));
    }
}

#[tokio::test]
async fn an_update_that_cannot_be_done_changes_nothing() {
    let (project, elsewhere) = (Project::new("go").await, TempDir::new().unwrap());
    let (folder, elsewhere) = (&project.folder, elsewhere.path());
    update(elsewhere, elsewhere, &[]).await.says(1, &["there is no SDK in ./sdk/epilogue"]);
    update(elsewhere, elsewhere, &["absent"]).await.says(1, &["cannot use absent"]);
    assert_eq!(elsewhere.read_dir().unwrap().count(), 0);

    for file in ["sdk/epilogue/go.mod", "wit/plugin.wit"] {
        fs::write(folder.join(file), "old").unwrap();
    }
    let before = contents(folder);
    update(folder, elsewhere, &["--lang", "js"]).await.says(2, &["cannot be used with"]);
    update(folder, &elsewhere.join("absent"), &[]).await.says(1, &["cannot keep a copy of the old files"]);
    let mut full_disk = Command::new("sh");
    // go.mod fits in the limit, and the contract does not.
    full_disk
        .current_dir(folder)
        .args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" new --update"])
        .arg(Build::host());
    Ran::from(full_disk).await.says(1, &["cannot write ./wit/plugin.wit"]);
    fs::rename(folder.join("wit"), elsewhere.join("wit")).unwrap();
    std::os::unix::fs::symlink(elsewhere.join("wit"), folder.join("wit")).unwrap();
    update(folder, elsewhere, &[]).await.says(1, &["wit is a link"]);
    assert!(contents(folder) == before);
}
