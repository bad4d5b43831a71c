//! The two routes of orchestrator's API that do not go by a loosely matched cluster name.

use std::fmt;

use epilogue_sdk::http::{BaseUrl, Request, Response, encode};
use epilogue_sdk::{Error, Result, Value};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Instance {
    pub key: Key,
    #[serde(default)]
    pub suggested_cluster_alias: String,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Key {
    pub hostname: String,
    pub port: u16,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.hostname, self.port)
    }
}

/// The reply to an action, and to any request that fails.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    code: String,
    message: String,
    #[serde(default)]
    details: Value,
}

pub fn instances(base: &BaseUrl) -> Result<Vec<Instance>> {
    let request = Request::get(base.join("/all-instances"));
    let reply = request.send()?;
    reply.json().ok().filter(|_| reply.status == 200).ok_or_else(|| unexpected(&request, &reply))
}

/// A node that is already gone is success. Returns the node that orchestrator took in its place, if any.
pub fn forget(base: &BaseUrl, key: &Key) -> Result<Option<Key>> {
    let request = Request::get(base.join(&format!("/forget/{}/{}", encode(&key.hostname), key.port)));
    let reply = request.send()?;
    match reply.json::<Envelope>() {
        Ok(Envelope { code, details, .. }) if reply.status == 200 && code == "OK" => {
            Ok(Key::deserialize(details).ok().filter(|taken| taken != key))
        }
        // The server puts a log line's date, time and level in front.
        Ok(Envelope { message, .. })
            if message.contains("ForgetInstance(): instance ") && message.ends_with(" not found") =>
        {
            Ok(None)
        }
        _ => Err(unexpected(&request, &reply)),
    }
}

fn unexpected(request: &Request, reply: &Response) -> Error {
    let said = match reply.json::<Envelope>() {
        Ok(Envelope { message, .. }) if message == "Unauthorized" => {
            format!("{}: Unauthorized; it has no raft leader, is read-only, or needs another user", reply.status)
        }
        _ => reply.summary(),
    };
    reply.error(format!("{request} answered {said}"))
}
