//! Every link between the repository's pages, and every mention of a page in its other files, leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// The text files at and below `path`, without what builds leave there.
fn texts(path: &Path) -> Vec<(PathBuf, String)> {
    let Ok(entries) = fs::read_dir(path) else {
        return fs::read_to_string(path).map(|text| (path.to_owned(), text)).into_iter().collect();
    };
    let is_ours = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        (name == ".ci" || !name.starts_with('.')) && !["target", "dist", "node_modules"].contains(&name.as_str())
    };
    entries.flatten().filter(is_ours).flat_map(|entry| texts(&entry.path())).collect()
}

/// A page without its blocks of code.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
}

/// `link` is relative to `folder`. One that is only an anchor points into `page`.
fn resolves(link: &str, folder: &Path, page: &Path) -> bool {
    let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { folder.join(path) };
    let has_heading = |text: String| prose(&text).lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
    target.exists() && (wanted.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))
}

#[test]
fn every_relative_link_in_a_page_resolves() {
    let (mut checked, mut broken) = (0, Vec::new());
    for (page, text) in texts(root()).iter().filter(|(path, _)| path.extension().is_some_and(|one| one == "md")) {
        let prose = prose(text);
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            checked += 1;
            if !resolves(link, page.parent().unwrap(), page) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_a_file_mentions_exists() {
    let (mut checked, mut broken) = (0, Vec::new());
    for (file, text) in texts(root()) {
        for (start, _) in text.match_indices("docs/") {
            let word = text[start..].split(|c: char| !c.is_ascii_alphanumeric() && !"/.#-_".contains(c)).next();
            let Some(link) = word.map(|word| word.trim_end_matches('.')).filter(|word| word.contains(".md")) else {
                continue;
            };
            checked += 1;
            if !resolves(link, root(), &file) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert!(checked > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = names.filter_map(|name| name.into_string().ok()).filter(|name| name.ends_with(".md"));
    let missing: Vec<_> = pages.filter(|name| !readme.contains(&format!("](docs/{name})"))).collect();
    assert_eq!(missing, [""; 0]);
}
