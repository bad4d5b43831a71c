//! Every version that etcd has stored of the objects that the audit looks at.
//!
//! It follows etcd itself, since a watch of the API server loses what happens while that restarts.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{INTENT, RESOURCE, RETAIN};
use crate::{Api, ControlPlane, HOLD, finalizers};

/// One stored version of an object.
#[derive(Clone, Default)]
pub(super) struct Version {
    pub revision: u64,
    pub is_deleting: bool,
    /// It left the cluster at this revision. The other fields are as they were just before.
    pub is_gone: bool,
    pub has_ours: bool,
    pub is_selected: bool,
    pub is_skipped: bool,
    pub is_retained: bool,
    pub foreign: Vec<String>,
    pub intent: String,
}

#[derive(Clone, Default)]
pub(super) struct Life {
    pub name: String,
    pub resource: Option<String>,
    pub versions: Vec<Version>,
    /// The revision of the first `LetGo` Event about it.
    pub let_go: Option<u64>,
}

/// What happened in one namespace, by UID.
#[derive(Clone, Default)]
pub struct Past {
    /// The ConfigMaps.
    pub(super) targets: BTreeMap<String, Life>,
    /// The Secrets and the NamespaceRules, which the targets need for their cleanup.
    pub(super) supports: BTreeMap<String, Life>,
}

#[derive(Default)]
struct Stored {
    namespaces: HashMap<String, Past>,
    /// By etcd's key, since a deletion names nothing else.
    uids: HashMap<String, String>,
}

pub struct History {
    etcd: Api,
    stored: Arc<Mutex<Stored>>,
    reached: watch::Receiver<u64>,
}

impl History {
    /// Starts a control plane that stores its objects as JSON, and follows it.
    pub async fn start() -> Result<(ControlPlane, Self)> {
        let plane = ControlPlane::start_with(&[("storage-media-type", "application/json")]).await?;
        let (etcd, stored) = (plane.etcd().await, Arc::<Mutex<Stored>>::default());
        let (progress, reached) = watch::channel(revision(&etcd).await);
        let history = Self { etcd: etcd.clone(), stored: stored.clone(), reached };
        tokio::spawn(async move {
            if let Err(error) = follow(&etcd, &stored, &progress).await
                && !progress.is_closed()
            {
                eprintln!("cannot follow etcd: {error:#}");
            }
        });
        Ok((plane, history))
    }

    /// All that has happened in the namespace up to now.
    pub async fn of(&self, namespace: &str) -> Result<Past> {
        let now = revision(&self.etcd).await;
        self.reached.clone().wait_for(|reached| *reached >= now).await.context("the history is not whole")?;
        Ok(self.stored.lock().unwrap().namespaces.get(namespace).cloned().unwrap_or_default())
    }
}

pub(super) async fn revision(etcd: &Api) -> u64 {
    let reply = etcd.call("POST", "/v3/kv/range", Some(&json!({"key": "AA=="}))).await.unwrap();
    reply["header"]["revision"].as_str().unwrap().parse().unwrap()
}

async fn follow(etcd: &Api, stored: &Mutex<Stored>, progress: &watch::Sender<u64>) -> Result<()> {
    let mut reached = *progress.borrow();
    // All keys, so that a revision which is missing is a gap.
    let watch = json!({"create_request": {"key": "AA==", "range_end": "AA==", "start_revision": reached + 1}});
    let request = http::Request::post("/v3/watch").body(watch.to_string().into_bytes())?;
    let mut lines = std::pin::pin!(etcd.0.request_stream(request).await?.lines());
    loop {
        let reply: Value = lines.try_next().await?.context("the watch has ended")?.parse()?;
        ensure!(reply["result"].is_object() && reply["result"]["canceled"] != true, "{reply}");
        for event in reply["result"]["events"].as_array().into_iter().flatten() {
            let revision: u64 = text(&event["kv"]["mod_revision"]).parse()?;
            ensure!(revision <= reached + 1, "revision {revision} follows {reached}");
            reached = revision;
            stored.lock().unwrap().note(event, revision)?;
        }
        progress.send_replace(reached);
    }
}

impl Past {
    pub fn name_of(&self, uid: &str) -> Option<&str> {
        self.targets.get(uid).map(|life| life.name.as_str())
    }
}

impl Stored {
    fn note(&mut self, event: &Value, revision: u64) -> Result<()> {
        let key = String::from_utf8(BASE64_STANDARD.decode(text(&event["kv"]["key"]))?)?;
        let [_, namespace, plural] = key.rsplit('/').take(3).collect::<Vec<_>>()[..] else { return Ok(()) };
        let is_deletion = event["type"] == "DELETE";
        let read =
            || anyhow::Ok(serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text(&event["kv"]["value"]))?)?);
        let lives = match plural {
            "configmaps" => &mut self.namespaces.entry(namespace.to_owned()).or_default().targets,
            "secrets" | "namespacerules" => &mut self.namespaces.entry(namespace.to_owned()).or_default().supports,
            "events" if !is_deletion => {
                self.note_let_go(&read()?, revision);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if is_deletion {
            if let Some(life) = self.uids.remove(&key).and_then(|uid| lives.get_mut(&uid)) {
                life.versions.push(Version { revision, is_gone: true, ..life.last().clone() });
            }
            return Ok(());
        }
        let object = read()?;
        let (metadata, uid) = (&object["metadata"], text(&object["metadata"]["uid"]));
        let life = lives.entry(uid.to_owned()).or_insert_with(|| Life {
            name: text(&metadata["name"]).to_owned(),
            resource: metadata["annotations"][RESOURCE].as_str().map(str::to_owned),
            ..Life::default()
        });
        life.versions.push(Version::of(&object, revision));
        self.uids.insert(key, uid.to_owned());
        Ok(())
    }

    fn note_let_go(&mut self, event: &Value, revision: u64) {
        let about = &event["involvedObject"];
        if event["reason"] == "LetGo"
            && let Some(past) = self.namespaces.get_mut(text(&about["namespace"]))
            && let Some(life) = past.targets.get_mut(text(&about["uid"]))
        {
            life.let_go.get_or_insert(revision);
        }
    }
}

impl Version {
    fn of(object: &Value, revision: u64) -> Self {
        let (metadata, annotations) = (&object["metadata"], &object["metadata"]["annotations"]);
        // One rule is at work in each namespace, under whatever name.
        let (ours, foreign): (Vec<_>, Vec<_>) =
            finalizers(object).into_iter().map(str::to_owned).partition(|name| name.contains("epilogue.dev/"));
        Self {
            revision,
            is_deleting: metadata["deletionTimestamp"].is_string(),
            is_gone: false,
            has_ours: !ours.is_empty(),
            is_selected: metadata["labels"]["managed"] == "yes",
            is_skipped: annotations.as_object().is_some_and(|all| all.keys().any(|key| key.starts_with("skip."))),
            is_retained: annotations[RETAIN].is_string(),
            intent: text(&annotations[INTENT]).to_owned(),
            foreign,
        }
    }

    pub fn is_live(&self) -> bool {
        !self.is_deleting && !self.is_gone
    }

    pub fn is_unprotected(&self) -> bool {
        self.is_selected && !self.has_ours && self.is_live()
    }

    pub fn carries_ours(&self) -> bool {
        self.has_ours && !self.is_gone
    }

    pub fn is_held(&self) -> bool {
        self.carries_ours() && self.is_deleting
    }

    pub fn is_as_meant(&self) -> bool {
        match self.intent.as_str() {
            "keep" => self.foreign == [HOLD] && !self.is_gone,
            "going" => self.foreign == [HOLD] || self.foreign.is_empty(),
            _ => self.foreign.is_empty(),
        }
    }
}

impl Life {
    pub fn last(&self) -> &Version {
        self.versions.last().unwrap()
    }

    /// The version with which its deletion began.
    pub fn deletion(&self) -> Option<&Version> {
        self.versions.iter().find(|version| version.is_deleting)
    }

    /// The versions that were the current one at some revision from `first` to `last`.
    pub fn between(&self, first: u64, last: u64) -> &[Version] {
        let until = |end: u64| self.versions.partition_point(|version| version.revision <= end);
        &self.versions[until(first).saturating_sub(1)..until(last)]
    }

    /// Whether it existed at `first`, and was like this from then until `last`.
    pub fn stayed(&self, first: u64, last: u64, is_so: impl Fn(&Version) -> bool) -> bool {
        self.versions[0].revision <= first && self.between(first, last).iter().all(is_so)
    }

    /// Each time that it lost our finalizer: the version before, and the revision.
    pub fn releases(&self) -> impl Iterator<Item = (&Version, u64)> {
        let pairs = self.versions.windows(2).filter(|pair| pair[0].has_ours && !pair[1].carries_ours());
        pairs.map(|pair| (&pair[0], pair[1].revision))
    }

    /// The API server reads an object, sees no finalizer, and removes it whatever has been stored since.
    pub fn was_overtaken(&self) -> bool {
        matches!(self.versions.as_slice(), [.., before, added, gone]
            if !before.has_ours && added.has_ours && added.is_live() && gone.is_gone)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
