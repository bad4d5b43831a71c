//! The ConfigMap that holds the ledger.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Depth, Event, Kind, KindName, Query, Request, Watch};
use crate::ledger::{KEY, Ledger};
use crate::object::{Identity, Object};
use crate::rule::Instance;

/// Its value is the instance.
const LABEL: &str = "epilogue.dev/ledger";
const FAILURE: &str = "LedgerFailed";

#[derive(Debug, Clone, thiserror::Error)]
pub enum LedgerError {
    #[error("cannot reach the ledger {0}: {1}")]
    Api(String, ApiError),
    #[error("the ledger {0} {1}")]
    Unreadable(String, String),
}

impl LedgerError {
    /// Someone else wrote or removed it first.
    pub fn is_a_race(&self) -> bool {
        matches!(self, Self::Api(_, error) if error.is_gone() || error.is_conflict())
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Api(_, error) if error.is_forbidden())
    }

    /// Whether waiting is likely to mend it.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Api(_, error) if !error.is_forbidden())
    }
}

#[derive(Clone)]
pub struct Stored {
    pub ledger: Ledger,
    pub resource_version: String,
    /// Other people's labels and annotations survive our writes.
    metadata: Value,
}

#[derive(Clone)]
pub struct LedgerStore {
    cluster: Arc<Cluster>,
    instance: Instance,
}

impl LedgerStore {
    pub fn new(cluster: Arc<Cluster>, instance: Instance) -> Self {
        Self { cluster, instance }
    }

    /// The namespace and instance of every ledger in the cluster.
    pub async fn find_all(cluster: &Cluster) -> Result<Vec<(String, Instance)>, ApiError> {
        let kind = cluster.kind(&config_maps()).await?;
        let mut found = Vec::new();
        let query = Query { label_selector: LABEL.to_owned(), ..Query::new(None, Depth::Metadata) };
        let visit = |object: Object| {
            let instance = object.label(LABEL).and_then(|name| name.parse::<Instance>().ok());
            let instance = instance.filter(|instance| instance.object_name("ledger") == object.name());
            found.extend(object.namespace().map(str::to_owned).zip(instance));
            ControlFlow::<()>::Continue(())
        };
        cluster.list(&kind, &query, visit).await?;
        Ok(found)
    }

    /// Every ledger of this instance in the cluster that can be read.
    pub async fn read_all(cluster: &Cluster, instance: &Instance) -> Result<Vec<Ledger>, ApiError> {
        let mut found = Vec::new();
        let query = Query { label_selector: format!("{LABEL}={instance}"), ..Query::new(None, Depth::Full) };
        let visit = |object: Object| {
            found.extend(object.json()["data"][KEY].as_str().and_then(|json| Ledger::parse(json).ok()));
            ControlFlow::<()>::Continue(())
        };
        cluster.list(&*cluster.kind(&config_maps()).await?, &query, visit).await?;
        Ok(found)
    }

    /// As `namespace/name`.
    pub fn place(&self) -> String {
        format!("{}/{}", self.cluster.host_namespace(), self.name())
    }

    pub fn watch(&self) -> Watch {
        Watch::start(
            self.cluster.clone(),
            config_maps(),
            Query::named(self.cluster.host_namespace(), &self.name()),
            None,
        )
    }

    pub async fn read(&self) -> Result<Option<Stored>, LedgerError> {
        match self.send(Request::get(format!("{}/{}", self.collection(), self.name()))).await {
            Err(LedgerError::Api(_, ApiError::Gone(_))) => Ok(None),
            read => read.map(Some),
        }
    }

    /// Reads the ledger, waiting out whatever may pass. After any other error the host's ledger writer says what is wrong.
    pub async fn read_patiently(&self) -> Result<Option<Stored>, LedgerError> {
        let mut has_complained = false;
        loop {
            match self.read().await {
                Err(error) if error.is_passing() => {
                    if !std::mem::replace(&mut has_complained, true) {
                        tracing::warn!("{error}; trying again");
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                read => return read,
            }
        }
    }

    /// Fails unless the ConfigMap is still as it was in `before`.
    pub async fn write(&self, before: Option<&Stored>, ledger: &Ledger) -> Result<Stored, LedgerError> {
        let data = ledger.to_data().map_err(|error| LedgerError::Api(self.place(), error.into()))?;
        let mut metadata = before.map_or_else(|| json!({"name": self.name()}), |stored| stored.metadata.clone());
        metadata["labels"][LABEL] = self.instance.to_string().into();
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.send(match before {
            Some(_) => Request::replace(format!("{}/{}", self.collection(), self.name()), &body),
            None => Request::create(self.collection(), &body),
        })
        .await
    }

    /// Says in an Event why the ledger cannot be written, since nothing in the ledger can say so.
    pub async fn record_failure(&self, why: &str) -> Result<(), ApiError> {
        let kind = Arc::new(Kind { name: config_maps(), plural: "configmaps".to_owned(), namespaced: true });
        let target = Identity {
            namespace: Some(self.cluster.host_namespace().to_owned()),
            name: self.name(),
            uid: String::new(),
        };
        self.cluster.record(&Event { kind, target, warning: true, reason: FAILURE, note: why.to_owned() }).await
    }

    /// What a host last said with [`Self::record_failure`], if that was after this time.
    pub async fn failure_since(&self, time: Timestamp) -> Result<Option<String>, ApiError> {
        let name = KindName { api_version: "v1".to_owned(), kind: "Event".to_owned() };
        let events = Kind { name, plural: "events".to_owned(), namespaced: true };
        let field_selector = format!("reason={FAILURE},involvedObject.name={}", self.name());
        let query = Query { field_selector, ..Query::new(Some(self.cluster.host_namespace()), Depth::Full) };
        let mut last = None;
        let visit = |event: Object| {
            let at = event.json()["eventTime"].as_str().and_then(|at| at.parse::<Timestamp>().ok());
            last = last.take().max(at.filter(|at| *at > time).zip(event.json()["message"].as_str().map(str::to_owned)));
            ControlFlow::<()>::Continue(())
        };
        self.cluster.list(&events, &query, visit).await?;
        Ok(last.map(|(_, message)| message))
    }

    /// Changes a ledger that exists, again and again until no other writer gets in between.
    pub async fn update<T>(&self, mut change: impl FnMut(&mut Ledger) -> T) -> Result<T, LedgerError> {
        const TRIES: usize = 20;
        let mut tries = 0;
        loop {
            let stored =
                self.read().await?.ok_or_else(|| LedgerError::Unreadable(self.place(), "is gone".to_owned()))?;
            let mut ledger = stored.ledger.clone();
            let result = change(&mut ledger);
            if ledger == stored.ledger {
                return Ok(result);
            }
            tries += 1;
            match self.write(Some(&stored), &ledger).await {
                Err(error) if error.is_a_race() && tries < TRIES => {}
                written => return written.map(|_| result),
            }
        }
    }

    async fn send(&self, request: Request) -> Result<Stored, LedgerError> {
        let reply = async { Ok(serde_json::from_slice::<Value>(&self.cluster.send_at_once(request).await?)?) };
        let mut object = reply.await.map_err(|error| LedgerError::Api(self.place(), error))?;
        let json = object["data"][KEY].as_str().ok_or_else(|| format!("is damaged: it has no key {KEY}"));
        let ledger = json
            .and_then(Ledger::parse)
            .map_err(|why| LedgerError::Unreadable(self.place(), crate::text::line(why)))?;
        let resource_version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        Ok(Stored { ledger, resource_version, metadata: object["metadata"].take() })
    }

    fn name(&self) -> String {
        self.instance.object_name("ledger")
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", crate::text::url_encoded(self.cluster.host_namespace()))
    }
}

fn config_maps() -> KindName {
    KindName { api_version: "v1".to_owned(), kind: "ConfigMap".to_owned() }
}
