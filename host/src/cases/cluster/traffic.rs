//! What one attempt asked of the cluster and was told, in enough detail to ask a real one the same.

use serde::Serialize;
use serde_json::{Value, json};

use crate::capability::{Action, Operation};
use crate::cluster::Depth;
use crate::sandbox::CallError;

#[derive(Serialize)]
pub struct Traffic {
    /// As they were before the first request.
    objects: Vec<Value>,
    requests: Vec<Value>,
}

impl Traffic {
    pub fn new(objects: Vec<Value>) -> Self {
        Self { objects, requests: Vec::new() }
    }

    pub fn note(&mut self, Operation { kind, namespace, action }: &Operation, reply: &Result<Value, CallError>) {
        let mut request = match action {
            Action::Get { name, subresource, depth } => {
                json!({"verb": "get", "name": name, "subresource": subresource, "metadataOnly": *depth == Depth::Metadata})
            }
            Action::List(listing) => json!({
                "verb": "list",
                "labelSelector": listing.labels,
                "fieldSelector": listing.fields,
                "continue": listing.from,
                "limit": listing.limit,
                "metadataOnly": listing.depth == Depth::Metadata,
            }),
            Action::Create { object } => json!({"verb": "create", "body": object}),
            Action::Patch { name, subresource, patch } => {
                json!({"verb": "patch", "name": name, "subresource": subresource, "body": patch})
            }
            Action::Delete { name, options } => json!({"verb": "delete", "name": name, "body": options}),
        };
        request["apiVersion"] = kind.name.api_version.as_str().into();
        request["kind"] = kind.name.kind.as_str().into();
        request["resource"] = kind.plural.as_str().into();
        request["namespaced"] = kind.namespaced.into();
        request["namespace"] = namespace.as_deref().into();
        match reply {
            Ok(reply) => request["reply"] = reply.clone(),
            Err(error) => request["error"] = json!({"status": error.status, "message": error.message}),
        }
        self.requests.push(request);
    }
}
