//! What is wrong with a file, and where.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::text;

/// Something wrong at a JSON pointer.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub pointer: String,
    pub message: String,
}

impl Problem {
    pub fn new(pointer: impl Into<String>, message: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), message: message.into() }
    }

    /// For `map_err`.
    pub fn at(pointer: impl Into<String>) -> impl FnOnce(String) -> Self {
        |message| Self::new(pointer, message)
    }

    pub fn under(self, parent: &str) -> Self {
        Self::new(format!("{parent}{}", self.pointer), self.message)
    }
}

/// Shows the pointer as people write paths: `spec.match[0].kind`.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.pointer.split('/').skip(1).enumerate() {
            if step.parse::<usize>().is_ok() {
                write!(f, "[{step}]")?;
            } else {
                write!(f, "{}{}", if depth == 0 { "" } else { "." }, step.replace("~1", "/").replace("~0", "~"))?;
            }
        }
        write!(f, "{}{}", if self.pointer.is_empty() { "" } else { ": " }, self.message)
    }
}

/// The JSON pointer to a key or an index below `parent`.
pub fn child(parent: &str, step: impl fmt::Display) -> String {
    format!("{parent}/{}", step.to_string().replace('~', "~0").replace('/', "~1"))
}

/// Where a document's values stand in its file.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub file: String,
    pub(super) lines: Arc<HashMap<String, u64>>,
    /// How numbers and booleans were written, where that is not how JSON prints them.
    pub(super) spellings: Arc<HashMap<String, String>>,
}

impl Origin {
    /// For a source that has no lines.
    pub fn named(source: String) -> Self {
        Self { file: source, ..Self::default() }
    }

    /// Its source is then `KIND/NAME`, and no file of a directory has the slash.
    pub fn is_cluster_object(&self) -> bool {
        self.file.contains('/')
    }

    /// The line of this value, or of the closest one around it.
    pub fn line(&self, mut pointer: &str) -> Option<u64> {
        loop {
            if let Some(line) = self.lines.get(pointer) {
                return Some(*line);
            }
            pointer = pointer.rsplit_once('/')?.0;
        }
    }

    /// The file and line of a value, for use in a sentence.
    pub fn place(&self, pointer: &str) -> String {
        self.line(pointer).map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }

    pub fn locate(&self, problem: &Problem) -> Diagnostic {
        Diagnostic::new(&self.file, self.line(&problem.pointer), problem.to_string())
    }
}

/// A fault in a file, or a notice about one.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Diagnostic {
    file: String,
    line: Option<u64>,
    message: String,
}

impl Diagnostic {
    pub fn new(file: &str, line: Option<u64>, message: impl AsRef<str>) -> Self {
        Self { file: text::line(file), line, message: text::line(message) }
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}
