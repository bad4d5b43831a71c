//! The interfaces of `epilogue:plugin`.

use wasmtime::Result;

use super::calls::{CallError, Collection, ErrorKind, KubeCall, KubeRequest, SqlRequest};
use super::state::{Reply, State};
use crate::outcome::{Cause, Checkpoint, Saved};
use crate::sandbox::bindings::epilogue::plugin::{attempt, kubernetes, log, sql, types};
use crate::text;

const MOST_NOTICES: usize = 20;

impl State {
    async fn call_kubernetes(&mut self, collection: Collection, call: KubeCall, options: String) -> Reply<String> {
        let reply = self.begin_call("the Kubernetes API")?.kubernetes(KubeRequest { collection, call, options }).await;
        self.end_call(reply)
    }
}

impl types::Host for State {}

impl attempt::Host for State {
    fn target(&mut self) -> Result<attempt::ObjectReference> {
        let object = &self.attempt()?.object;
        Ok(attempt::ObjectReference {
            api_version: object.api_version().to_owned(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
        })
    }

    async fn object(&mut self) -> Result<String> {
        if let Some(read) = self.attempt()?.live_read.take() {
            self.begin_call("the Kubernetes API")?;
            self.attempt()?.object = read.await;
            _ = self.end_call(Ok(()))?;
        }
        Ok(serde_json::to_string(self.attempt()?.object.json())?)
    }

    fn rule(&mut self) -> Result<String> {
        Ok(self.attempt()?.rule.clone())
    }

    fn cause(&mut self) -> Result<attempt::CleanupCause> {
        self.attempt().map(|context| match context.cause {
            Cause::Deleted => attempt::CleanupCause::Deleted,
            Cause::Retired => attempt::CleanupCause::Retired,
        })
    }

    fn number(&mut self) -> Result<u32> {
        Ok(self.attempt()?.number)
    }

    fn retry_requested(&mut self) -> Result<bool> {
        Ok(self.attempt()?.retry_requested)
    }

    fn checkpoint(&mut self) -> Result<Option<attempt::SavedCheckpoint>> {
        let saved = self.attempt()?.saved.checkpoint.clone();
        Ok(saved.map(|Checkpoint { value, restored }| attempt::SavedCheckpoint { value, restored }))
    }

    fn save_checkpoint(&mut self, value: String) -> Reply<()> {
        let saved = &mut self.attempt()?.saved;
        let value = within("checkpoint", Checkpoint::MAX_BYTES, value);
        Ok(value.map(|value| saved.checkpoint = Some(Checkpoint { value, restored: false })))
    }

    fn memo(&mut self) -> Result<Option<String>> {
        Ok(self.attempt()?.saved.memo.clone())
    }

    fn save_memo(&mut self, value: String) -> Reply<()> {
        let saved = &mut self.attempt()?.saved;
        Ok(within("memo", Saved::MAX_MEMO_BYTES, value).map(|value| saved.memo = Some(value)))
    }
}

fn within(what: &str, most: usize, value: String) -> Result<String, CallError> {
    if value.len() > most {
        let message = format!("a {what} may have {most} bytes, and this one has {}", value.len());
        return Err(CallError::new(ErrorKind::TooLarge, message));
    }
    Ok(value)
}

impl kubernetes::Host for State {
    async fn get(&mut self, collection: Collection, name: String, options: String) -> Reply<String> {
        self.call_kubernetes(collection, KubeCall::Get { name }, options).await
    }

    async fn list_page(&mut self, collection: Collection, options: String) -> Reply<String> {
        self.call_kubernetes(collection, KubeCall::List, options).await
    }

    async fn create(&mut self, collection: Collection, object: String, options: String) -> Reply<String> {
        self.call_kubernetes(collection, KubeCall::Create { object }, options).await
    }

    async fn patch(&mut self, collection: Collection, name: String, patch: String, options: String) -> Reply<String> {
        self.call_kubernetes(collection, KubeCall::Patch { name, patch }, options).await
    }

    async fn delete(&mut self, collection: Collection, name: String, uid: String, options: String) -> Reply<()> {
        // The API server's reply can hold the object, which a grant to delete does not cover.
        Ok(self.call_kubernetes(collection, KubeCall::Delete { name, uid }, options).await?.map(drop))
    }
}

impl sql::Host for State {
    async fn run(&mut self, connection: String, statement: String, options: String) -> Reply<String> {
        let reply = self.begin_call("the database")?.sql(SqlRequest { connection, statement, options }).await;
        self.end_call(reply)
    }
}

impl log::Host for State {
    fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        if self.context.is_none() && level == log::Level::Warn && self.notices.len() < MOST_NOTICES {
            self.notices.push(text::line(message));
            return Ok(());
        }
        Ok(self.log.write(level, &message)?)
    }
}
