//! The kinds that Kubernetes 1.34 serves by default, less those that cannot be listed.

use crate::cluster::KindName;
use crate::object::api_group;

pub const RELEASE: &str = "Kubernetes 1.34";

/// After a kind's name, `*` marks one that is cluster-scoped, `s` one with the subresource `status`, `r` one with
/// `scale`, and `g` one that counts its generations.
const KINDS: [(&str, &str); 20] = [
    (
        "v1",
        "ComponentStatus:* ConfigMap Endpoints Event LimitRange Namespace:*s Node:*s PersistentVolume:*s \
         PersistentVolumeClaim:s Pod:sg PodTemplate:g ReplicationController:srg ResourceQuota:s Secret Service:s \
         ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration:*g ValidatingAdmissionPolicy:*sg ValidatingAdmissionPolicyBinding:*g \
         ValidatingWebhookConfiguration:*g",
    ),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition:*sg"),
    ("apiregistration.k8s.io/v1", "APIService:*s"),
    ("apps/v1", "ControllerRevision DaemonSet:sg Deployment:srg ReplicaSet:srg StatefulSet:srg"),
    ("autoscaling/v1", "HorizontalPodAutoscaler:s"),
    ("autoscaling/v2", "HorizontalPodAutoscaler:s"),
    ("batch/v1", "CronJob:sg Job:sg"),
    ("certificates.k8s.io/v1", "CertificateSigningRequest:*s"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice:g"),
    ("events.k8s.io/v1", "Event"),
    ("flowcontrol.apiserver.k8s.io/v1", "FlowSchema:*sg PriorityLevelConfiguration:*sg"),
    ("networking.k8s.io/v1", "IPAddress:* Ingress:sg IngressClass:*g NetworkPolicy:g ServiceCIDR:*s"),
    ("node.k8s.io/v1", "RuntimeClass:*"),
    ("policy/v1", "PodDisruptionBudget:sg"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole:* ClusterRoleBinding:* Role RoleBinding"),
    ("resource.k8s.io/v1", "DeviceClass:*g ResourceClaim:s ResourceClaimTemplate ResourceSlice:*g"),
    ("scheduling.k8s.io/v1", "PriorityClass:*g"),
    (
        "storage.k8s.io/v1",
        "CSIDriver:* CSINode:* CSIStorageCapacity StorageClass:* VolumeAttachment:*s VolumeAttributesClass:*",
    ),
];

#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
    pub has_status: bool,
    pub has_scale: bool,
    pub has_generation: bool,
}

/// Empty for a group that is not Kubernetes' own.
pub fn in_group_of(name: &KindName) -> impl Iterator<Item = BuiltIn> {
    let versions = KINDS.into_iter().filter(|(api_version, _)| api_group(api_version) == api_group(&name.api_version));
    versions.flat_map(|(api_version, kinds)| {
        kinds.split(' ').map(move |entry| {
            let (kind, marks) = entry.split_once(':').unwrap_or((entry, ""));
            let [cluster_scoped, has_status, has_scale, has_generation] =
                ['*', 's', 'r', 'g'].map(|mark| marks.contains(mark));
            BuiltIn { api_version, kind, namespaced: !cluster_scoped, has_status, has_scale, has_generation }
        })
    })
}

/// In whichever version.
pub fn find(name: &KindName) -> Option<BuiltIn> {
    in_group_of(name).find(|known| known.kind == name.kind)
}

/// Whether it is in one of Kubernetes' own groups, and not served there.
pub fn is_missing(name: &KindName) -> bool {
    in_group_of(name).next().is_some()
        && !in_group_of(name).any(|known| (known.api_version, known.kind) == (&name.api_version, &name.kind))
}
