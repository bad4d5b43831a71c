//! `epilogue new`

mod files;
mod update;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};

use crate::rule::names::is_dns_label;
use crate::text;

/// The SDK's own crate, and a word that YAML does not read as text.
const RESERVED: [&str; 2] = ["epilogue-sdk", "null"];

#[derive(Args)]
pub struct Options {
    /// A new or empty folder, whose name becomes that of the plugin and its rule
    #[arg(value_name = "NAME", required_unless_present = "update")]
    folder: Option<PathBuf>,

    /// Refresh sdk/ and wit/ in the project NAME, or in this folder, and touch nothing else
    #[arg(long, conflicts_with = "lang")]
    update: bool,

    /// The plugin's language
    #[arg(long, value_enum, ignore_case = true, default_value_t = Language::Rust)]
    lang: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "golang")]
    Go,
    #[value(alias = "typescript")]
    Ts,
}

pub fn execute(Options { folder, update, lang }: &Options) -> Result<ExitCode> {
    let folder = folder.as_deref().unwrap_or(Path::new("."));
    if *update {
        return update::execute(folder);
    }
    let name = name_of(folder)?;
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => bail!("{} is not empty; give a new or empty folder", folder.display()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => bail!("cannot use {}: {error}", folder.display()),
        _ => {}
    }
    let mut made = Vec::new();
    for (path, content) in files::project(*lang, &name) {
        let path = folder.join(path);
        if let Err(error) = write(&path, &content, &mut made) {
            // Half a project would be in the way of the next try.
            made.iter().rev().for_each(|path| _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path)));
            bail!("cannot write {}: {error}", path.display());
        }
    }
    // `cd` would take a leading dash for a flag.
    let place = if folder.to_string_lossy().starts_with('-') { Path::new(".").join(folder) } else { folder.into() };
    let place = text::shell_word(&place.to_string_lossy());
    let source = files::source(*lang);
    _ = writeln!(io::stdout(), "Created {name}. Its cleanup is in {source}. Next:\n\n  cd {place}\n  make test");
    Ok(ExitCode::SUCCESS)
}

/// A name that serves for a rule, a finalizer, a crate and an npm package.
fn name_of(folder: &Path) -> Result<String> {
    let named = match folder.file_name() {
        Some(_) => folder.to_owned(),
        None => folder.canonicalize().with_context(|| format!("cannot use {}", folder.display()))?,
    };
    let name = named.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        is_dns_label(&name) && name.starts_with(|first: char| first.is_ascii_lowercase()),
        "{name:?} cannot name a plugin; use at most 63 lower-case letters, digits and '-', with a letter first and \
         no '-' last, as in dns-record"
    );
    ensure!(!RESERVED.contains(&&*name), "{name:?} cannot name a plugin, since it is reserved");
    Ok(name.into_owned())
}

/// Replaces nothing, and adds each file and folder that it makes to `made`.
fn write(path: &Path, content: &str, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    for folder in path.ancestors().skip(1).take_while(is_missing).collect::<Vec<_>>().into_iter().rev() {
        fs::create_dir(folder)?;
        made.push(folder.to_owned());
    }
    let mut file = File::create_new(path)?;
    made.push(path.to_owned());
    file.write_all(content.as_bytes())
}
