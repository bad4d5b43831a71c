//! What a database answers, as the plugin gets it.

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::capability::redact::Redactor;
use crate::reply_budget::{MAX_REPLY_BYTES, ReadError, ReplyRoom};
use crate::sandbox::{CallError, ErrorKind};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerError {
    pub sqlstate: String,
    pub message: String,
    pub may_pass: bool,
}

pub enum Reply {
    /// `rows` is JSON arrays with commas between them.
    Rows {
        columns: Vec<String>,
        rows: String,
        count: u64,
    },
    Error(ServerError),
}

pub(super) enum Failure {
    Server(ServerError),
    /// The statement did not run, and the connection is fine.
    NotRun(CallError),
    /// The connection is in no known state.
    Broken(CallError),
}

impl ServerError {
    pub fn new(sqlstate: &str, message: String) -> Self {
        // Connections, deadlocks, resources, locks and objects in use, shutdowns, and the system.
        let may_pass =
            ["08", "40", "53", "55006", "55P03", "57", "58", "70100"].iter().any(|start| sqlstate.starts_with(start));
        Self { sqlstate: sqlstate.to_owned(), message, may_pass }
    }
}

impl Reply {
    pub fn count(count: u64) -> Self {
        Self::Rows { columns: Vec::new(), rows: String::new(), count }
    }

    pub(super) fn into_json(self) -> String {
        match self {
            Self::Rows { columns, rows, count } => {
                format!(r#"{{"columns":{},"rows":[{rows}],"count":{count}}}"#, json!(columns))
            }
            Self::Error(error) => json!({"error": error}).to_string(),
        }
    }
}

/// Takes in rows, within the limit on replies.
#[derive(Clone, Copy)]
pub(super) struct Collector<'a> {
    pub room: &'a ReplyRoom,
    pub redactor: &'a Redactor,
}

impl Collector<'_> {
    pub async fn rows(
        self,
        columns: Vec<String>,
        rows: impl Stream<Item = Result<Vec<Value>, Failure>>,
    ) -> Result<Reply, Failure> {
        let mut count = 0;
        let clean = |cell: Value| cell.as_str().map(|text| self.redactor.clean_text(text).into()).unwrap_or(cell);
        let chunks = rows.map_ok(|row| {
            count += 1;
            Bytes::from(format!("{}{}", if count > 1 { "," } else { "" }, Value::from_iter(row.into_iter().map(clean))))
        });
        let rows = self.room.read(chunks, None).await.map_err(|error| match error {
            ReadError::Failed(failure) => failure,
            ReadError::TooLarge => too_large(),
        })?;
        let columns = columns.iter().map(|name| self.redactor.clean_text(name)).collect();
        Ok(Reply::Rows { columns, rows: String::from_utf8_lossy(&rows).into_owned(), count })
    }
}

pub(super) fn too_large() -> Failure {
    let message = format!("the result is over the limit of {} MiB; select less", MAX_REPLY_BYTES >> 20);
    Failure::Broken(CallError::new(ErrorKind::TooLarge, message))
}
