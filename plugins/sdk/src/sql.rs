//! PostgreSQL and MySQL, over the connections in the rule's `allow.sql`. The host logs in.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::host::sql;
use crate::{CallError, Value, json};

/// One statement. Those of an attempt share a session for each connection, so `BEGIN` and `COMMIT` work.
#[derive(Debug, Clone)]
#[must_use]
pub struct Statement {
    text: String,
    parameters: Vec<Value>,
    identifiers: BTreeMap<String, String>,
}

/// What a query returns.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Rows {
    /// The columns' names.
    pub columns: Vec<String>,
    /// Each has a value for each column.
    pub rows: Vec<Vec<Value>>,
    /// The rows returned, or else changed.
    pub count: u64,
}

/// With `?`, it is retried if it may pass, and stalls the cleanup otherwise.
#[derive(Debug, Clone)]
pub enum SqlError {
    /// The server has refused the statement.
    Refused(Refusal),
    /// The statement was not allowed, or got no answer.
    Call(CallError),
}

/// A server's own error.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    /// Such as `42501`.
    pub sqlstate: String,
    /// For people.
    pub message: String,
    /// True for a deadlock, a lock that was not to be had, a shutdown and the like.
    pub may_pass: bool,
}

impl Statement {
    /// Never put text from outside in it; use [`Statement::bind`] and [`Statement::identifier`].
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), parameters: Vec::new(), identifiers: BTreeMap::new() }
    }

    /// Adds the value for the next `$N` (PostgreSQL) or `?` (MySQL).
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.parameters.push(value.into());
        self
    }

    /// Gives the name for `{key}`. The host quotes it.
    pub fn identifier(mut self, key: impl Into<String>, name: impl Into<String>) -> Self {
        self.identifiers.insert(key.into(), name.into());
        self
    }

    /// Runs it, and returns how many rows it returned or changed.
    pub fn execute(&self, connection: &str) -> Result<u64, SqlError> {
        self.run(connection, true).map(|result| result.count)
    }

    /// Runs it, and returns up to 8 MiB of rows.
    pub fn query(&self, connection: &str) -> Result<Rows, SqlError> {
        self.run(connection, false)
    }

    fn run(&self, connection: &str, count_only: bool) -> Result<Rows, SqlError> {
        #[derive(Deserialize)]
        struct Failed {
            error: Option<Refusal>,
        }
        let options = json!({"parameters": self.parameters, "identifiers": self.identifiers, "countOnly": count_only});
        let reply =
            sql::run(connection, &self.text, &options.to_string()).map_err(|error| SqlError::Call(error.into()))?;
        let unreadable = |error| SqlError::Call(CallError::json(error));
        match serde_json::from_str::<Failed>(&reply).map_err(unreadable)?.error {
            Some(refusal) => Err(SqlError::Refused(refusal)),
            None => serde_json::from_str(&reply).map_err(unreadable),
        }
    }
}

impl SqlError {
    pub(crate) fn needs_a_person(&self) -> bool {
        match self {
            Self::Refused(refusal) => !refusal.may_pass,
            Self::Call(error) => error.needs_a_person(),
        }
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(Refusal { sqlstate, message, .. }) => write!(f, "{message} (SQLSTATE {sqlstate})"),
            Self::Call(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for SqlError {}
