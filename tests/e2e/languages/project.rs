//! A folder outside the repository, and an author's shell in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use epilogue_tests::{Build, Host, Ran, Scene, repository_path};
use tempfile::TempDir;

use crate::fidelity::replay;

pub const NAME: &str = "dns-record";

/// Every file under `folder`, relative to it and in order.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(files_in(&entry.path()).into_iter().map(|file| name.join(file)));
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

/// A shell with the tools and `epilogue` on its PATH, and no cluster.
pub fn shell(folder: &Path, cache: &Path, script: &str) -> Command {
    let path = format!("{}:{}", Build::host().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(repository_path("tests/languages/with-languages"));
    command.args(["sh", "-ec", script]).current_dir(folder).env("PATH", path);
    command.env("EPILOGUE_CACHE_DIR", cache).env("KUBECONFIG", "/dev/null");
    // Rust projects share their dependencies' builds.
    command.env("CARGO_TARGET_DIR", Build::bundled_dir().with_file_name("languages"));
    command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
    command
}

pub struct Project {
    pub language: &'static str,
    pub folder: PathBuf,
    cache: PathBuf,
    _home: TempDir,
}

impl Project {
    pub async fn new(language: &'static str) -> Self {
        Self::named(language, NAME).await
    }

    pub async fn named(language: &'static str, name: &str) -> Self {
        let home = TempDir::new().unwrap();
        let (folder, cache) = (home.path().join("an author's work").join(name), home.path().join("cache"));
        let mut command = Host::command();
        command.args(["new", "--lang", language]).arg(&folder);
        Ran::from(command).await.says(0, &[]);
        Self { language, folder, cache, _home: home }
    }

    pub async fn shell(&self, script: &str) -> Ran {
        Ran::from(shell(&self.folder, &self.cache, script)).await
    }

    pub async fn cases_agree_with_an_api_server(&self) {
        replay::agrees(&self.shell(&format!("epilogue {}", replay::TEST)).await.says(0, &[]).json()["cases"]).await;
    }

    /// Replaces the template's source and cases with the common and this language's files of `tests/languages/SET`.
    pub fn overlay(&self, set: &str) {
        std::fs::remove_file(self.folder.join("cases/record.yaml")).unwrap();
        for part in ["common", self.language] {
            let source = repository_path("tests/languages").join(set).join(part);
            for file in files_in(&source) {
                let copy = self.folder.join(file.to_str().unwrap().trim_end_matches(".in"));
                std::fs::write(copy, std::fs::read(source.join(&file)).unwrap()).unwrap();
            }
        }
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap()
    }

    /// Puts a built plugin in the scene's directory.
    pub fn deploy(&self, plugin: &str, scene: &Scene) {
        let file = format!("{plugin}.wasm");
        scene.write(&file, std::fs::read(self.folder.join(&file)).unwrap());
    }

    /// A host that finds what `epilogue test` has compiled.
    pub fn host(&self, scene: &Scene) -> Host {
        Host::spawn(scene.host_command().env("EPILOGUE_CACHE_DIR", &self.cache).args(["--log-level", "debug"]))
    }

    /// `epilogue check` on the scene's directory.
    pub async fn check(&self, scene: &Scene) -> Ran {
        let mut command = Host::command();
        command.env("EPILOGUE_CACHE_DIR", &self.cache).arg("check").arg(&scene.plugin_dir);
        Ran::from(command).await
    }
}
