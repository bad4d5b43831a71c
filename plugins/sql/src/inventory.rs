//! Lists the ids that exist, with a query.

use epilogue_sdk::inventory::Page;
use epilogue_sdk::sql::Statement;
use epilogue_sdk::{Error, Result, Value};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The name of a connection in allow.sql that is readOnly.
    #[schemars(extend("x-epilogue" = {"connection": true}))]
    connection: String,
    /// It returns one column, with an id in each row.
    query: String,
}

pub fn list(config: Config) -> Result<Page> {
    let result = Statement::new(config.query).query(&config.connection)?;
    if result.columns.len() != 1 {
        return Err(Error::stalled(format!("the query must return one column, and returns {}", result.columns.len())));
    }
    let id = |cell| match cell {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(Error::stalled(format!("the query returns {other}, which is no id"))),
    };
    Ok(Page { ids: result.rows.into_iter().flatten().map(id).collect::<Result<_>>()?, next: None })
}
