//! Why a Job's pod does not start. The Job counts such a pod as active, and says no more.

use epilogue_sdk::kubernetes::{Api, Metadata};
use epilogue_sdk::{ErrorKind, Result};
use serde::Deserialize;

use crate::job::Job;

const UNSCHEDULABLE: &str = "cannot be scheduled";
const NO_IMAGE: &str = "cannot pull its image";
const IMAGE_REASONS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
/// A generated name keeps this much of its prefix.
const LONGEST_PREFIX: usize = 58;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    conditions: Vec<Note>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Note>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Note {
    reason: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    involved_object: Metadata,
    reason: String,
    message: String,
    last_timestamp: Option<String>,
    event_time: Option<String>,
}

/// The pod knows best. A rule need not grant `list` on pods, and then the pod's last Event has to do.
pub fn obstacle(job: &Job, namespace: &str) -> Result<Option<String>> {
    let pods = Api::new("v1", "Pod").in_namespace(namespace).list::<Pod>();
    match pods.labels(format!("job-name={}", job.metadata.name)).collect::<Result<Vec<_>, _>>() {
        Ok(pods) => {
            let is_its_own =
                |pod: &&Pod| pod.metadata.owner_references.iter().all(|owner| owner.uid == job.metadata.uid);
            Ok(pods.iter().filter(is_its_own).find_map(of_pod))
        }
        Err(error) if error.kind == ErrorKind::Denied || error.status == Some(403) => from_events(job, namespace),
        Err(error) => Err(error.into()),
    }
}

fn of_pod(Pod { metadata, status }: &Pod) -> Option<String> {
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let mut notes = status.conditions.iter().chain(containers.filter_map(|container| container.state.waiting.as_ref()));
    let found = notes.find_map(|Note { reason, message }| {
        let what = match reason.as_str() {
            "Unschedulable" => UNSCHEDULABLE,
            reason if IMAGE_REASONS.contains(&reason) => NO_IMAGE,
            "CreateContainerConfigError" | "CreateContainerError" => "cannot create its container",
            _ => return None,
        };
        Some(format!("pod {} {what}: {reason}: {message}", metadata.name))
    });
    found.filter(|_| status.phase == "Pending")
}

fn from_events(job: &Job, namespace: &str) -> Result<Option<String>> {
    let prefix: String = job.metadata.name.chars().chain(['-']).take(LONGEST_PREFIX).collect();
    let events = Api::new("v1", "Event").in_namespace(namespace).list::<Event>().fields("involvedObject.kind=Pod");
    let ours =
        events.filter(|event| event.as_ref().map_or(true, |event| event.involved_object.name.starts_with(&prefix)));
    // The two kinds of time differ in their digits after the second.
    let second =
        |event: &Event| Some(event.last_timestamp.as_ref().or(event.event_time.as_ref())?.get(..19)?.to_owned());
    let newest = ours.collect::<Result<Vec<_>, _>>()?.into_iter().max_by_key(second);
    Ok(newest.and_then(|Event { involved_object, reason, message, .. }| {
        let names_the_image = message.contains("image") || IMAGE_REASONS.iter().any(|reason| message.contains(reason));
        let what = match reason.as_str() {
            "FailedScheduling" => UNSCHEDULABLE,
            "Failed" | "BackOff" | "InspectFailed" | "ErrImageNeverPull" if names_the_image => NO_IMAGE,
            _ => return None,
        };
        Some(format!("pod {} {what}: {reason}: {message}", involved_object.name))
    }))
}
