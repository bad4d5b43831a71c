//! Native code on disk, by the plugin's content and the engine that compiled it.
//!
//! The host runs what it reads here, outside any sandbox. A checksum catches damage; against
//! tampering, only a folder and files that nobody but this user can write are read.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;
use sha2::{Digest, Sha256};
use tracing::warn;
use wasmtime::Engine;

const MAX_BYTES: u64 = 512 << 20;
const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 3600);
const EXTENSION: &str = "cwasm";
const CHECKSUM_BYTES: usize = 32;
/// A pipe in an entry's place must not block.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub struct Cache {
    folder: PathBuf,
    engine: u64,
    warned: Once,
}

impl Cache {
    /// `parent` may be open to all, as /tmp and an emptyDir are.
    pub fn new(parent: &Path, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        // Our version stands for the way in which modules are wrapped.
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut hasher);
        let folder = parent.join(format!("compiled-{}", geteuid().as_raw()));
        Self { folder, engine: hasher.finish(), warned: Once::new() }
    }

    pub fn get(&self, digest: &str) -> Option<Vec<u8>> {
        let (folder, name) = (self.open_folder().ok()?, self.name(digest));
        match read(&folder, &name) {
            Ok(code) => Some(code),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                warn!(file = ?self.folder.join(name), %error, "not using this compiled code; compiling again");
                None
            }
        }
    }

    pub fn put(&self, digest: &str, code: &[u8]) {
        if let Err(error) = self.write(&self.name(digest), code) {
            self.warned.call_once(|| {
                warn!(folder = ?self.folder, %error, "cannot keep compiled code, so each start compiles again; see --cache-dir");
            });
        }
    }

    fn name(&self, digest: &str) -> String {
        format!("{}-{:016x}.{EXTENSION}", digest.trim_start_matches("sha256:"), self.engine)
    }

    fn open_folder(&self) -> io::Result<File> {
        let folder = File::from(rustix::fs::open(&self.folder, READ | OFlags::DIRECTORY, Mode::empty())?);
        // A volume's fsGroup opens it to the group. Entries that were opened with it are compiled again.
        if folder.metadata().is_ok_and(|found| found.uid() == geteuid().as_raw() && found.mode() & 0o077 != 0) {
            folder.set_permissions(fs::Permissions::from_mode(0o700))?;
        }
        check_private(&folder.metadata()?)?;
        Ok(folder)
    }

    fn write(&self, name: &str, code: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.open_folder()?;
        let room = MAX_BYTES.checked_sub((code.len() + CHECKSUM_BYTES) as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        self.shrink_to(room)?;
        // With the entries' extension, so that one which a crash leaves behind is counted and removed too.
        let mut draft = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&self.folder)?;
        draft.write_all(code)?;
        draft.write_all(&checksum(name, code))?;
        draft.persist(self.folder.join(name))?;
        Ok(())
    }

    /// Removes the entries that were used longest ago.
    fn shrink_to(&self, room: u64) -> io::Result<()> {
        let mut entries: Vec<_> = (fs::read_dir(&self.folder)?.flatten())
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == EXTENSION))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?.elapsed().unwrap_or_default(), metadata.len(), entry.path()))
            })
            .collect();
        entries.sort();
        let mut total = 0_u64;
        for (idle, bytes, path) in entries {
            total = total.saturating_add(bytes);
            if total > room || idle > MAX_IDLE {
                // Another host may have been quicker.
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Reads into memory: code that is mapped from a file would change when the file does.
fn read(folder: &File, name: &str) -> io::Result<Vec<u8>> {
    let damaged = || io::Error::other("it is damaged");
    let mut file = File::from(rustix::fs::openat(folder, name, READ, Mode::empty())?);
    let metadata = file.metadata()?;
    check_private(&metadata)?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(damaged());
    }
    let mut code = Vec::new();
    file.read_to_end(&mut code)?;
    let stored = code.split_off(code.len().checked_sub(CHECKSUM_BYTES).ok_or_else(damaged)?);
    if stored != checksum(name, &code) {
        return Err(damaged());
    }
    // This marks it as used. A cache on a read-only volume works without.
    _ = file.set_modified(SystemTime::now());
    Ok(code)
}

fn check_private(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}

/// With the name, so that one plugin's entry cannot pass for another's.
fn checksum(name: &str, code: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Sha256::new().chain_update(name).chain_update(code).finalize().into()
}
