//! Finds what `make` has built.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;

pub struct Build;

static OTHER_HOST: OnceLock<PathBuf> = OnceLock::new();

impl Build {
    pub fn host() -> PathBuf {
        OTHER_HOST.get().cloned().unwrap_or_else(|| built(profile_dir().join("epilogue")))
    }

    /// From now on, hosts and commands run this binary.
    pub fn use_host(binary: PathBuf) {
        OTHER_HOST.set(binary).expect("the binary is chosen once");
    }

    /// The binary with nothing beside it, as `cargo install` leaves it: `bin/epilogue` in the folder.
    pub fn installed() -> (TempDir, PathBuf) {
        // Beside the build, so that the binary can be linked and need not be copied.
        let root = TempDir::new_in(profile_dir()).unwrap();
        let binary = root.path().join("bin/epilogue");
        std::fs::create_dir(root.path().join("bin")).unwrap();
        std::fs::hard_link(Self::host(), &binary).unwrap();
        (root, binary)
    }

    pub fn bundled_dir() -> PathBuf {
        built(profile_dir().with_file_name("plugins"))
    }

    /// A bundled plugin or a test guest.
    pub fn guest(name: &str) -> Vec<u8> {
        let file = format!("{name}.wasm");
        let bundled = Self::bundled_dir().join(&file);
        let path =
            if bundled.exists() { bundled } else { built(profile_dir().with_file_name("test-guests").join(file)) };
        std::fs::read(path).unwrap()
    }
}

pub fn repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

pub fn repository_file(path: &str) -> String {
    std::fs::read_to_string(repository_path(path)).unwrap()
}

/// The rule of this name in a page of the docs, as it is written there.
pub fn documented_rule(page: &str, name: &str) -> String {
    let text = repository_file(page);
    let mut rules =
        text.split("```").filter_map(|block| block.strip_prefix("yaml\n")).flat_map(|block| block.split("---\n"));
    let is_it = |rule: &&str| {
        [format!("  name: {name}\n"), format!("metadata: {{name: {name}}}")].iter().any(|line| rule.contains(line))
    };
    rules.find(is_it).unwrap_or_else(|| panic!("{page} has no rule {name}")).to_owned()
}

/// Tests run from its folder `deps`, and examples from `examples`.
fn profile_dir() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    program.ancestors().skip(1).find(|folder| folder.join("deps").is_dir()).unwrap().to_owned()
}

fn built(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} has not been built; `make test` builds it", path.display());
    path
}
