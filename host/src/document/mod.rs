//! Reads YAML and JSON into typed values, with faults that name the file and the line. No I/O.

mod conform;
mod problem;
mod yaml;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

pub use conform::{Templates, conform};
pub use problem::{Diagnostic, Origin, Problem, child};
pub use yaml::Document;

pub const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FAULTS_PER_DOCUMENT: usize = 20;

/// What one source of rules, such as a file, holds.
#[derive(Clone)]
pub enum Parsed {
    Documents(Vec<Document>),
    /// Not even a comment. A writer that has truncated a file and then stalled leaves it like this.
    Blank,
    Unreadable(Diagnostic),
}

impl Parsed {
    pub fn documents(&self) -> &[Document] {
        if let Self::Documents(documents) = self { documents } else { &[] }
    }
}

pub fn parse(name: &str, bytes: &[u8]) -> Parsed {
    if bytes.trim_ascii().is_empty() {
        return Parsed::Blank;
    }
    yaml::parse(name, bytes).map_or_else(Parsed::Unreadable, Parsed::Documents)
}

/// Reads documents such as offline cases, with the same care and the same messages as rules.
pub fn read_documents<T: DeserializeOwned + JsonSchema>(
    name: &str,
    bytes: &[u8],
) -> Result<Vec<(T, Origin)>, Vec<Diagnostic>> {
    let schema = schemars::schema_for!(T).to_value();
    let read = |Document { mut value, origin }| match typed::<T>(&mut value, &schema, &origin) {
        Ok(document) => Ok((document, origin)),
        Err(problems) => Err(faults(problems, &origin)),
    };
    yaml::parse(name, bytes).map_err(|fault| vec![fault])?.into_iter().map(read).collect()
}

/// Fits the value to the schema of `T`, and then reads it as one.
pub fn typed<T: DeserializeOwned>(value: &mut Value, schema: &Value, origin: &Origin) -> Result<T, Vec<Problem>> {
    let problems = conform(value, schema, Templates::Expanded, origin, "").problems;
    if problems.is_empty() { deserialize(value).map_err(|problem| vec![problem]) } else { Err(problems) }
}

/// One document's first problems, in the order of their lines.
pub fn faults(mut problems: Vec<Problem>, origin: &Origin) -> Vec<Diagnostic> {
    problems.sort_by_key(|problem| origin.line(&problem.pointer));
    problems.iter().take(MAX_FAULTS_PER_DOCUMENT).map(|problem| origin.locate(problem)).collect()
}

fn deserialize<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let pointer = error.path().iter().fold(String::new(), |pointer, segment| match segment {
            Segment::Seq { index } => child(&pointer, index),
            Segment::Map { key } => child(&pointer, key),
            Segment::Enum { .. } | Segment::Unknown => pointer,
        });
        Problem::new(pointer, error.inner().to_string())
    })
}
