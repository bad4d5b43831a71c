//! A plugin's SQL statement: checked against the grants, and run in the attempt's session.

mod connection;
mod mysql;
mod pool;
mod postgres;
mod reply;
mod statement;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

pub use pool::Pools;
pub use reply::{Reply as SqlReply, ServerError};
pub use statement::Statement;

use super::journal::SqlCall;
use super::{Granted, Import};
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::SqlPermit;
use crate::sandbox::{CallError, SqlRequest};

/// One attempt's use of one connection. Dropping it cancels its statement, and ends its session.
#[async_trait::async_trait]
pub trait SqlSession: Send {
    async fn run(&mut self, statement: &Statement, room: &ReplyRoom) -> Result<SqlReply, CallError>;
}

/// By the name of the connection.
pub(super) type Sessions = tokio::sync::Mutex<HashMap<String, Box<dyn SqlSession>>>;

impl Import for SqlRequest {
    type Record = SqlCall;
    type Admitted = (Statement, SqlPermit);
    type Reply = String;

    fn record(&self) -> SqlCall {
        SqlCall::new(&self.connection, &self.statement)
    }

    async fn admit(self, granted: &Granted) -> Result<Self::Admitted, CallError> {
        let permit = granted.permits.sql(&self.connection).map_err(CallError::denied)?;
        Ok((Statement::new(&self, permit.grant.driver)?, permit.clone()))
    }

    fn note_admitted(record: &mut SqlCall, (statement, permit): &Self::Admitted) {
        *record = SqlCall::new(&permit.grant.name, &statement.text);
        record.is_read = permit.grant.read_only;
        if !statement.parameters.is_empty() {
            record.body = statement.parameters.clone().into();
        }
    }

    async fn send((statement, permit): Self::Admitted, granted: &Granted) -> Result<String, CallError> {
        let mut sessions = granted.sql_sessions.lock().await;
        let session = match sessions.entry(permit.grant.name.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(granted.effects.sql(&permit, granted.caller()).await?),
        };
        Ok(session.run(&statement, &granted.room).await?.into_json())
    }

    fn note_reply(record: &mut SqlCall, reply: &Result<String, CallError>) {
        record.reply = reply.clone().map(|json| json.parse().unwrap_or_default());
    }
}
