//! What a rule may write under `config`.

use std::collections::BTreeMap;

use epilogue_sdk::config::Interval;
use schemars::JsonSchema;
use serde::Deserialize;

const INSTEAD: &str = "write the statement out, with a value under `parameters` and a name under `identifiers`";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-epilogue" = {"noTemplate": INSTEAD}))]
pub struct Config {
    /// The name of a connection in allow.sql.
    #[schemars(extend("x-epilogue" = {"connection": true}))]
    pub connection: String,
    /// They run in order, in one session.
    #[schemars(extend("x-epilogue" = {"noTemplate": INSTEAD}))]
    pub steps: Vec<Step>,
    /// How long to wait between looks. The default is 5s.
    pub interval: Option<Interval>,
}

/// One statement, under exactly one of execute and waitUntilEmpty.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-epilogue" = {"noTemplate": INSTEAD}))]
pub struct Step {
    #[schemars(extend("x-epilogue" = {"noTemplate": INSTEAD}))]
    pub execute: Option<String>,
    /// The cleanup waits while this returns or changes any row.
    #[schemars(extend("x-epilogue" = {"noTemplate": INSTEAD}))]
    pub wait_until_empty: Option<String>,
    /// Names for the {key}s in the statement, which are quoted for the driver.
    #[serde(default)]
    pub identifiers: BTreeMap<String, String>,
    /// Values for $1, $2 and so on in PostgreSQL, and for each ? in MySQL.
    #[serde(default)]
    pub parameters: Vec<Parameter>,
    /// Another connection, for this step.
    #[schemars(extend("x-epilogue" = {"connection": true}))]
    pub connection: Option<String>,
}

/// A number counts as text, which the server converts.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Parameter {
    Text(String),
    Flag(bool),
}

impl Config {
    pub fn connection_of<'a>(&'a self, step: &'a Step) -> &'a str {
        step.connection.as_deref().unwrap_or(&self.connection)
    }
}

impl Step {
    pub fn text(&self) -> &str {
        self.execute.as_deref().or(self.wait_until_empty.as_deref()).unwrap_or_default()
    }

    pub fn field(&self) -> &'static str {
        if self.execute.is_some() { "execute" } else { "waitUntilEmpty" }
    }
}
