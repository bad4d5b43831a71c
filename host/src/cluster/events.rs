//! Kubernetes Events about a target.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{ApiError, Cluster, Kind, Request, host_name};
use crate::object::Identity;
use crate::text::{self, url_encoded};

#[derive(Debug)]
pub struct Event {
    pub kind: Arc<Kind>,
    pub target: Identity,
    pub warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl Cluster {
    /// Who the API server takes us for, for the record.
    pub async fn user(&self) -> String {
        text::printable(self.username().await.ok().flatten().as_deref().unwrap_or("someone"), 200)
    }

    /// Its name, if this process is a service account of the host's namespace.
    pub async fn own_service_account(&self) -> Result<Option<String>, ApiError> {
        let prefix = format!("system:serviceaccount:{}:", self.host_namespace());
        Ok(self.username().await?.and_then(|user| user.strip_prefix(&prefix).map(str::to_owned)))
    }

    async fn username(&self) -> Result<Option<String>, ApiError> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let request = Request::create("/apis/authentication.k8s.io/v1/selfsubjectreviews".to_owned(), &review);
        let review: Value = serde_json::from_slice(&self.send(request).await?)?;
        Ok(review["status"]["userInfo"]["username"].as_str().map(str::to_owned))
    }

    /// Puts an Event where `kubectl describe` finds it.
    pub async fn announce(&self, event: &Event) -> Result<(), ApiError> {
        let namespace = event.target.namespace.as_deref();
        self.create_event(event, namespace.unwrap_or("default"), namespace).await
    }

    /// Puts an Event in the host's namespace, which outlives the target's.
    pub async fn record(&self, event: &Event) -> Result<(), ApiError> {
        // The API server keeps Events about objects with no namespace in `default` and `kube-system`.
        let namespace = event.target.namespace.as_deref().unwrap_or(&self.host_namespace);
        self.create_event(event, &self.host_namespace, Some(namespace)).await
    }

    async fn create_event(
        &self,
        event: &Event,
        namespace: &str,
        target_namespace: Option<&str>,
    ) -> Result<(), ApiError> {
        let body = json!({
            "metadata": {"name": format!("epilogue.{:032x}", fastrand::u128(..))},
            "eventTime": format!("{:.6}", jiff::Timestamp::now()),
            "type": if event.warning { "Warning" } else { "Normal" },
            "action": "Finalize",
            "reason": event.reason,
            "note": text::line(&event.note),
            "reportingController": "epilogue.dev/host",
            "reportingInstance": host_name(),
            "regarding": {
                "apiVersion": event.kind.name.api_version,
                "kind": event.kind.name.kind,
                "namespace": target_namespace,
                "name": event.target.name,
                "uid": event.target.uid,
            },
        });
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", url_encoded(namespace));
        self.send(Request::create(path, &body)).await.map(drop)
    }
}
