//! The rules for the host's source tree that `docs/architecture.md` states.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const MOST_FILES: usize = 14;

/// The Rust files of each folder at and below `folder`.
fn folders(folder: &Path) -> BTreeMap<PathBuf, Vec<PathBuf>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let (inner, mut files): (Vec<_>, Vec<_>) = entries.partition(|path| path.is_dir());
    files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
    inner.iter().flat_map(|inner| folders(inner)).chain([(folder.to_owned(), files)]).collect()
}

#[test]
fn no_folder_has_more_than_14_files() {
    let all = folders(Path::new(env!("CARGO_MANIFEST_DIR")));
    let crowded: Vec<_> = all.iter().filter(|(_, files)| files.len() > MOST_FILES).map(|(folder, _)| folder).collect();
    assert!(all.len() > 1 && crowded.is_empty(), "split {crowded:?}");
}

#[test]
fn no_two_files_in_a_folder_import_each_other() {
    let host = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (folder, files) in folders(host).into_iter().chain(folders(&host.join("../plugins"))) {
        let mut imports = BTreeSet::new();
        for file in &files {
            let (name, text) = (file.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(file).unwrap());
            let siblings = if folder.ends_with("src") { "use crate::" } else { "use super::" };
            let imported = text.lines().filter_map(|line| line.strip_prefix(siblings)?.split([':', ';']).next());
            imports.extend(imported.map(|other| (name.to_owned(), other.to_owned())));
        }
        let mutual = imports.iter().find(|(a, b)| imports.contains(&(b.clone(), a.clone())));
        assert_eq!(mutual, None, "in {}", folder.display());
    }
}
