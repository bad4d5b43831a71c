//! What Kubernetes' own finalizers wait for.

use std::ops::ControlFlow;

use futures::StreamExt;
use serde::Serialize;

use super::entry::Reference;
use crate::cluster::{ApiError, Cluster, Depth, Kind, KindName, Query};
use crate::object::Object;

/// By name, or by the start of the name.
#[rustfmt::skip]
const KNOWN: [(&str, &str); 15] = [
    ("kubernetes", "the namespace controller waits until everything in the namespace is gone"),
    ("foregroundDeletion", "the garbage collector waits until the dependents that block their owner's deletion are gone"),
    ("orphan", "the garbage collector is taking this owner off its dependents; if that lasts, look at kube-controller-manager"),
    ("kubernetes.io/pvc-protection", "Kubernetes waits until no scheduled pod uses the claim"),
    ("kubernetes.io/pv-protection", "Kubernetes waits until the volume is no longer bound to a claim"),
    ("kubernetes.io/pv-controller", "Kubernetes waits until the storage behind the volume is deleted"),
    ("kubernetes.io/vac-protection", "Kubernetes waits until no volume or claim uses the class"),
    ("external-provisioner.volume.kubernetes.io/finalizer", "the CSI provisioner waits until the storage behind the volume is deleted"),
    ("external-attacher/", "the CSI attacher waits until the volume is detached from its node"),
    ("snapshot.storage.kubernetes.io/", "the snapshot controller waits for a snapshot that involves this object"),
    ("service.kubernetes.io/load-balancer-cleanup", "the cloud controller manager waits until the load balancer is deleted"),
    ("batch.kubernetes.io/job-tracking", "the Job controller has yet to count this pod in its Job's status"),
    ("customresourcecleanup.apiextensions.k8s.io", "the API server waits until every object of this kind is gone"),
    ("networking.k8s.io/service-cidr-finalizer", "Kubernetes waits until no Service depends on this range for its address"),
    ("resource.kubernetes.io/delete-protection", "Kubernetes waits until the claim's devices are deallocated"),
];

/// The objects that a finalizer waits for.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blockers {
    pub waits_for: Vec<Blocker>,
    /// What could not be looked at.
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
pub struct Blocker {
    #[serde(flatten)]
    pub object: Reference,
    pub finalizers: Vec<String>,
}

pub fn purpose(object: &Object, finalizer: &str) -> String {
    let fits = |known: &str| known == finalizer || (known.ends_with('/') && finalizer.starts_with(known));
    if let Some((_, purpose)) = KNOWN.iter().find(|(known, _)| fits(known)) {
        return (*purpose).to_owned();
    }
    let entry = format!("v:{}", serde_json::Value::from(finalizer));
    let mut managers = object.json()["metadata"]["managedFields"].as_array().into_iter().flatten();
    let manager = managers.find(|fields| fields["fieldsV1"]["f:metadata"]["f:finalizers"].get(&entry).is_some());
    match manager.and_then(|fields| fields["manager"].as_str()) {
        Some(manager) => format!(
            "it was added by {manager:?}; its controller has to remove it, so check that it runs, and read its log"
        ),
        None => "its controller has to remove it, so check that it runs, and read its log".to_owned(),
    }
}

pub async fn blockers(cluster: &Cluster, object: &Object, finalizer: &str) -> Blockers {
    let mut found = Blockers::default();
    let spec = &object.json()["spec"];
    match finalizer {
        "kubernetes" => found.among_all_kinds(cluster, Some(object.name()), |_| true).await,
        "foregroundDeletion" => {
            let blocks = |dependent: &Object| {
                let mut owners = dependent.json()["metadata"]["ownerReferences"].as_array().into_iter().flatten();
                owners.any(|owner| owner["uid"] == object.uid() && owner["blockOwnerDeletion"] == true)
            };
            found.among_all_kinds(cluster, object.namespace(), blocks).await;
        }
        "kubernetes.io/pvc-protection" => {
            let uses = |pod: &Object| {
                let mut volumes = pod.json()["spec"]["volumes"].as_array().into_iter().flatten();
                let ephemeral_name = |volume: &serde_json::Value| {
                    format!("{}-{}", pod.name(), volume["name"].as_str().unwrap_or_default())
                };
                pod.json()["spec"]["nodeName"].is_string()
                    && volumes.any(|volume| {
                        volume["persistentVolumeClaim"]["claimName"] == object.name()
                            || (volume["ephemeral"].is_object() && ephemeral_name(volume) == object.name())
                    })
            };
            found.among(cluster, "v1", "Pod", Query::new(object.namespace(), Depth::Full), uses).await;
        }
        "kubernetes.io/pv-protection" if spec["claimRef"].is_object() => {
            let query = Query::new(spec["claimRef"]["namespace"].as_str(), Depth::Metadata);
            found
                .among(cluster, "v1", "PersistentVolumeClaim", query, |claim| spec["claimRef"]["name"] == claim.name())
                .await;
        }
        "customresourcecleanup.apiextensions.k8s.io" => {
            let word = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
            let api_version = format!("{}/{}", word(&spec["group"]), word(&spec["versions"][0]["name"]));
            found
                .among(cluster, &api_version, &word(&spec["names"]["kind"]), Query::new(None, Depth::Metadata), |_| {
                    true
                })
                .await;
        }
        _ => {}
    }
    // Those with finalizers of their own are the likely cause.
    found.waits_for.sort_by_key(|blocker| (blocker.finalizers.is_empty(), blocker.object.deleted_at.is_none()));
    found
}

impl Blockers {
    async fn among(
        &mut self,
        cluster: &Cluster,
        api_version: &str,
        kind: &str,
        query: Query,
        blocks: impl Fn(&Object) -> bool,
    ) {
        let name = KindName { api_version: api_version.to_owned(), kind: kind.to_owned() };
        let list = async {
            let Some(kind) = cluster.kind_in_any_version(&name).await? else { return Ok(Vec::new()) };
            matching(cluster, &kind, &query, &blocks).await
        };
        let listed = list.await;
        self.take(&name, listed);
    }

    async fn among_all_kinds(&mut self, cluster: &Cluster, namespace: Option<&str>, blocks: impl Fn(&Object) -> bool) {
        let served = match cluster.served_resources().await {
            Ok(served) => served,
            Err(error) => return self.gaps.push(format!("cannot discover the cluster's kinds: {error}")),
        };
        for (api_version, error) in &served.broken {
            self.gaps.push(format!(
                "the API {api_version} does not answer, which also stops Kubernetes from finishing: {error}"
            ));
        }
        let query = Query::new(namespace, Depth::Metadata);
        let kinds = served.namespaced_kinds().into_iter().filter(|kind| kind.name.kind != "Event");
        let lists =
            futures::stream::iter(kinds).map(async |kind| (matching(cluster, &kind, &query, &blocks).await, kind));
        for (listed, kind) in lists.buffered(8).collect::<Vec<_>>().await {
            self.take(&kind.name, listed);
        }
    }

    fn take(&mut self, kind: &KindName, listed: Result<Vec<Blocker>, ApiError>) {
        match listed {
            Ok(blockers) => self.waits_for.extend(blockers),
            Err(error) => self.gaps.push(format!("cannot list {kind}: {error}")),
        }
    }
}

async fn matching(
    cluster: &Cluster,
    kind: &Kind,
    query: &Query,
    blocks: impl Fn(&Object) -> bool,
) -> Result<Vec<Blocker>, ApiError> {
    let mut found = Vec::new();
    let visit = |object: Object| {
        if blocks(&object) {
            found.push(Blocker {
                object: Reference::to(&object),
                finalizers: object.finalizers().map(str::to_owned).collect(),
            });
        }
        ControlFlow::<()>::Continue(())
    };
    cluster.list(kind, query, visit).await?;
    Ok(found)
}
