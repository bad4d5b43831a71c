//! The bundled plugins: those of a folder, or else the copies in the binary.

use std::path::PathBuf;

use super::listing::Content;
use crate::oci::digest_of;

macro_rules! prebuilt {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../prebuilt/", $name, ".wasm")))),+]
    };
}

/// `cargo install` installs one file, often with a Rust that cannot build WebAssembly. `make prebuilt` writes these.
static BUILT_IN: &[(&str, &[u8])] = prebuilt![
    "aeto-tenant",
    "delete-related",
    "flink-job",
    "http-call",
    "mla",
    "orchestrator",
    "pvc-in-use",
    "run-job",
    "s3-bucket",
    "sql",
];

pub enum Bundle {
    Folder(PathBuf),
    BuiltIn,
}

impl Bundle {
    pub fn names(&self) -> Vec<String> {
        let Self::Folder(folder) = self else { return BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).collect() };
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".wasm")?.to_owned())).collect()
    }

    /// Where the plugin is, for messages, and its content.
    pub fn read(&self, name: &str) -> Option<(String, Result<Content, String>)> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(format!("{name}.wasm"));
                path.exists().then(|| (path.to_string_lossy().into_owned(), Content::read_plugin(&path)))
            }
            Self::BuiltIn => {
                let (_, wasm) = BUILT_IN.iter().find(|(ours, _)| *ours == name)?;
                Some((
                    format!("{name}.wasm (built in)"),
                    Ok(Content { bytes: (*wasm).into(), digest: digest_of(wasm) }),
                ))
            }
        }
    }
}
