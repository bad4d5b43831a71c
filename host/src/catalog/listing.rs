//! One read of the plugin directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::RuleSources;
use crate::document::{self, Diagnostic, MAX_FILE_BYTES, Parsed};
use crate::oci::digest_of;
use crate::rule::Size;

pub(super) const MAX_PLUGIN_BYTES: u64 = 64 << 20;

/// The rule and plugin files of a directory, by name. A file that cannot be read holds the reason.
#[derive(Default)]
pub struct Listing {
    pub rules: BTreeMap<String, Result<Content, String>>,
    pub plugins: PluginFiles,
}

pub type Digests = BTreeMap<String, Result<String, String>>;
pub type PluginFiles = BTreeMap<String, Result<Content, String>>;

pub struct Content {
    pub bytes: Arc<[u8]>,
    pub digest: String,
}

/// Changes whenever a [`Listing`] would, and is cheap to take.
#[derive(PartialEq)]
pub struct Stamp(Vec<(PathBuf, Option<[i64; 4]>)>);

impl Stamp {
    pub fn take(directory: &Path) -> io::Result<Self> {
        let stamp = |path: PathBuf| {
            let marks = fs::metadata(&path)
                .ok()
                .map(|file| [file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()]);
            (path, marks)
        };
        Ok(Self(files(directory)?.into_values().map(stamp).collect()))
    }
}

impl Listing {
    pub fn read(directory: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        for (name, path) in files(directory)? {
            if is_plugin(&path) {
                listing.plugins.insert(name, Content::read_plugin(&path));
            } else {
                listing.rules.insert(name, Content::read_rules(&path));
            }
        }
        Ok(listing)
    }

    /// One rule file, with the plugins beside it.
    pub fn around(file: &Path) -> io::Result<Self> {
        let directory = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { rules: [(name, Content::read_rules(file))].into(), ..Self::read(directory)? })
    }

    pub fn documents(&self) -> RuleSources {
        let parse = |(name, content): (&String, &Result<Content, String>)| {
            let parsed = match content {
                Ok(content) => document::parse(name, &content.bytes),
                Err(why) => Parsed::Unreadable(Diagnostic::new(name, None, why)),
            };
            (name.clone(), parsed)
        };
        self.rules.iter().map(parse).collect()
    }

    /// Makes a file count as one that does not load, so that its last good version stays.
    pub fn set_aside(&mut self, name: &str, why: &str) {
        let files = if is_plugin(Path::new(name)) { &mut self.plugins } else { &mut self.rules };
        files.insert(name.to_owned(), Err(why.to_owned()));
    }

    /// The digests alone, to compare listings, and to remember one without its bytes.
    pub fn digests(&self) -> Digests {
        let digest = |content: &Result<Content, String>| {
            content.as_ref().map(|content| content.digest.clone()).map_err(String::clone)
        };
        self.rules.iter().chain(&self.plugins).map(|(name, content)| (name.clone(), digest(content))).collect()
    }
}

impl Content {
    pub fn read_plugin(path: &Path) -> Result<Self, String> {
        Self::read(path, MAX_PLUGIN_BYTES)
    }

    fn read_rules(path: &Path) -> Result<Self, String> {
        Self::read(path, MAX_FILE_BYTES)
    }

    fn read(path: &Path, limit: u64) -> Result<Self, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        let metadata = fs::metadata(path).map_err(unreadable)?;
        // Opening a pipe would block for ever.
        if !metadata.is_file() {
            return Err("is not a regular file".to_owned());
        }
        let mut bytes = Vec::new();
        if metadata.len() <= limit {
            File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
        }
        if metadata.len().max(bytes.len() as u64) > limit {
            return Err(format!("is larger than the limit of {}", Size(limit)));
        }
        Ok(Self { digest: digest_of(&bytes), bytes: bytes.into() })
    }
}

pub fn is_plugin(path: &Path) -> bool {
    has_extension(path, &["wasm"])
}

/// Editors' lock and swap files are hidden, or end in something else.
pub fn is_listed(path: &Path) -> bool {
    // A plugin's project keeps these beside its rules. They may have comments, or be too large for a rule file.
    const OF_A_PROJECT: [&str; 3] = ["jsconfig.json", "package-lock.json", "tsconfig.json"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with(['.', '#', '~'])
        && !OF_A_PROJECT.contains(&&*name)
        && has_extension(path, &["yaml", "yml", "json", "wasm"])
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

fn files(directory: &Path) -> io::Result<BTreeMap<String, PathBuf>> {
    // The kubelet swaps `..data` in one step and mends the links beside it afterwards. Reading
    // behind the link gives one whole version.
    let projected = match fs::read_link(directory.join("..data")) {
        Ok(version) => entries(&directory.join(version))?,
        Err(_) => Vec::new(),
    };
    let is_projected = |path: &Path| fs::read_link(path).is_ok_and(|target| target.starts_with("..data"));
    let plain = entries(directory)?.into_iter().filter(|(_, path)| !is_projected(path));
    Ok(projected.into_iter().chain(plain).collect())
}

fn entries(directory: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        if is_listed(&path) && !path.is_dir() {
            entries.push((name, path));
        }
    }
    Ok(entries)
}
