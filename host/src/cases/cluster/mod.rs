//! Objects in memory that answer as the API server does. `tests/e2e/fidelity/` holds them to a real one.

mod built_in;
mod defaults;
mod delete;
mod field_selector;
mod kinds;
mod objects;
mod read;
mod refusal;
mod schema;
mod traffic;
mod validation;
mod write;

pub use kinds::correction;
pub use objects::{Key, Objects, now};
pub use traffic::Traffic;

use serde_json::Value;

use crate::capability::{Action, Operation};
use crate::cluster::ApiError;
use crate::reply_budget::MAX_REPLY_BYTES;

pub fn answer(objects: &mut Objects, operation: &Operation) -> Result<Value, ApiError> {
    let at = objects.collection(operation);
    let reply = match &operation.action {
        Action::Get { name, subresource, depth } => read::get(objects, &at, name, subresource.as_deref(), *depth),
        Action::List(listing) => read::list(objects, &at, listing),
        Action::Create { object } => write::create(objects, &at, object.clone()),
        Action::Patch { name, subresource, patch } => write::patch(objects, &at, name, subresource.as_deref(), patch),
        Action::Delete { name, options } => delete::delete(objects, &at, name, options).map(|()| Value::Null),
    }?;
    if reply.to_string().len() > MAX_REPLY_BYTES { Err(ApiError::TooLarge(MAX_REPLY_BYTES)) } else { Ok(reply) }
}
