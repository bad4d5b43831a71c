//! Appends whole lines to a file, or to stdout.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

pub const STDOUT: &str = "-";

/// It opens the file each time, and so follows any way of rotating it.
pub fn append(path: &Path, lines: &str) -> io::Result<()> {
    if path == Path::new(STDOUT) {
        let mut stdout = io::stdout().lock();
        return stdout.write_all(lines.as_bytes()).and_then(|()| stdout.flush());
    }
    // A pipe that is open for reading too would take the lines with nobody at its other end.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return File::options().append(true).open(path)?.write_all(lines.as_bytes());
    }
    let mut file = File::options().read(true).append(true).create(true).mode(0o640).open(path)?;
    // Another replica or `epilogue release` may share the file.
    file.lock()?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    file.read_at(&mut last, length.saturating_sub(1))?;
    // A power cut can leave half a line, which must not swallow the next.
    let text = format!("{}{lines}", if last == [b'\n'] { "" } else { "\n" });
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_data());
    // As on a full disk, which takes a part.
    if written.is_err() && file.metadata()?.len() > length {
        file.set_len(length)?;
    }
    written
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_rotated_file_is_followed_and_half_a_line_is_ended() {
        let folder = tempfile::tempdir().unwrap();
        let [path, rotated] = ["log", "log.1"].map(|name| folder.path().join(name));
        append(&path, "a\n").unwrap();
        fs::rename(&path, &rotated).unwrap();
        append(&path, "b\n").unwrap();
        assert_eq!([&rotated, &path].map(|file| fs::read_to_string(file).unwrap()), ["a\n", "b\n"]);
        fs::write(&path, "half").unwrap();
        append(&path, "c\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "half\nc\n");
    }
}
