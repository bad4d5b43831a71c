//! `epilogue new --update`

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempPath;

use super::{Language, files};
use crate::text;

const SDK: &str = "sdk/epilogue";
const WIT: &str = "wit";

/// Contents by path in the project.
type Carried = BTreeMap<PathBuf, String>;

struct Change<'a> {
    path: &'a Path,
    old: Option<Vec<u8>>,
    new: &'a str,
}

pub fn execute(project: &Path) -> Result<ExitCode> {
    let carried = carried_by(project)?;
    let mut changes = Vec::new();
    for (path, new) in &carried {
        let old = read(project, path)?;
        if old.as_deref() != Some(new.as_bytes()) {
            changes.push(Change { path, old, new });
        }
    }
    // All are written before any takes its place, so that a full disk does not leave half of each version.
    let drafts = changes.iter().map(|change| {
        let path = project.join(change.path);
        draft(&path, change.new).with_context(|| format!("cannot write {}", path.display())).map(|draft| (draft, path))
    });
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    let backup = back_up(&changes).context("cannot keep a copy of the old files in the temporary folder")?;
    for (draft, path) in drafts {
        draft.persist(&path).map_err(io::Error::from).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    _ = io::stdout().write_all(report(&changes, backup.as_deref(), &strays(project, &carried)).as_bytes());
    Ok(ExitCode::SUCCESS)
}

/// The contract, and the SDK of which the project has the most files.
fn carried_by(project: &Path) -> Result<Carried> {
    fs::read_dir(project).with_context(|| format!("cannot use {}", project.display()))?;
    let carried = |language: &Language| -> Carried {
        let all = files::project(*language, "").map(|(path, content)| (PathBuf::from(path), content));
        all.filter(|(path, _)| path.starts_with(SDK) || path.starts_with(WIT)).collect()
    };
    let present =
        |carried: &Carried| carried.keys().filter(|path| path.starts_with(SDK) && project.join(path).exists()).count();
    let best = Language::value_variants().iter().map(carried).max_by_key(present);
    best.filter(|carried| present(carried) > 0).with_context(|| {
        format!(
            "there is no SDK in {}; name the folder of a project that `epilogue new` made",
            project.join(SDK).display()
        )
    })
}

fn read(project: &Path, path: &Path) -> Result<Option<Vec<u8>>> {
    for part in path.ancestors().filter(|part| !part.as_os_str().is_empty()).map(|part| project.join(part)) {
        ensure!(!part.is_symlink(), "{} is a link, and what it leads to may not be this project's", part.display());
    }
    let path = project.join(path);
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn draft(path: &Path, content: &str) -> io::Result<TempPath> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // The umask narrows this, as for any new file.
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.as_file_mut().write_all(content.as_bytes())?;
    Ok(draft.into_temp_path())
}

/// An author's own edit cannot be told from an older version, so whatever is replaced is kept, outside the project.
fn back_up(changes: &[Change<'_>]) -> io::Result<Option<PathBuf>> {
    if changes.iter().all(|change| change.old.is_none()) {
        return Ok(None);
    }
    let folder = tempfile::Builder::new().prefix("epilogue-old-sdk-").tempdir()?;
    for Change { path, old, .. } in changes {
        let Some(old) = old else { continue };
        fs::create_dir_all(folder.path().join(path.parent().unwrap_or(path)))?;
        fs::write(folder.path().join(path), old)?;
    }
    Ok(Some(folder.keep()))
}

/// Source files among ours that this version does not have. They are an older SDK's, or the author's.
fn strays(project: &Path, carried: &Carried) -> Vec<PathBuf> {
    let mut strays = Vec::new();
    for ours in carried.keys() {
        let folder = ours.parent().unwrap_or(ours);
        let neighbours = fs::read_dir(project.join(folder)).into_iter().flatten().flatten();
        let neighbours = neighbours.map(|entry| folder.join(entry.file_name()));
        strays.extend(neighbours.filter(|path| path.extension() == ours.extension() && !carried.contains_key(path)));
    }
    strays.sort();
    strays.dedup();
    strays
}

fn report(changes: &[Change<'_>], backup: Option<&Path>, strays: &[PathBuf]) -> String {
    let verb = |change: &Change<'_>| if change.old.is_some() { "updated" } else { "added  " };
    let mut lines: Vec<_> =
        changes.iter().map(|change| format!("{}  {}", verb(change), change.path.display())).collect();
    let left =
        |path: &PathBuf| format!("left     {}, which is not part of this version", text::line(path.to_string_lossy()));
    lines.extend(strays.iter().map(left));
    let when = if changes.is_empty() { "already" } else { "now" };
    lines.push(format!("The SDK and the contract are {when} those of epilogue {}.", env!("CARGO_PKG_VERSION")));
    lines.extend(backup.map(|folder| format!("The files that were replaced are in {}.", folder.display())));
    lines.join("\n") + "\n"
}
