//! A host between the API server in memory and the scripted plugin.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::api::Api;
use super::plugin::ScriptedPlugin;
use crate::catalog::{Catalog, Cleaner, LoadedRule, Revision};
use crate::cluster::{Cluster, LedgerStore};
use crate::controller::HostInfo;
use crate::daemon::{Host, Readiness};
use crate::ledger::Ledger;
use crate::rule::{Instance, Rule, Site, order};

pub const OURS: &str = "epilogue.dev/main";
const TARGETS: &str = "/api/v1/namespaces/shop/configmaps";

/// Lets this many seconds pass on the paused clock. All work that is due by then gets done.
pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub struct RunningHost {
    pub readiness: Arc<Readiness>,
    pub task: AbortOnDropHandle<anyhow::Result<()>>,
}

#[derive(Default)]
pub struct Scene {
    pub api: Api,
    pub plugin: ScriptedPlugin,
    catalogs: watch::Sender<Arc<Catalog>>,
}

impl Scene {
    /// With a host that runs rule `main`, whose spec has these changes.
    pub async fn start(changes: Value) -> (Self, RunningHost) {
        let scene = Self::default();
        scene.load(&[("main", changes)]).await;
        let host = scene.host(false).await;
        (scene, host)
    }

    /// Replaces all rules.
    pub async fn load(&self, rules: &[(&str, Value)]) {
        let rule = |(name, changes): &(&str, Value)| {
            let entry = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespaces": ["shop"]});
            let mut spec = json!({"plugin": "p", "match": [entry]});
            json_patch::merge(&mut spec, changes);
            Rule::from_spec(name, &spec, &Site::default()).unwrap()
        };
        let written: Vec<_> = rules.iter().map(rule).collect();
        let by_name = written.iter().map(|rule| (rule.name.as_str(), rule)).collect();
        let mut catalog = Catalog { revision: Revision::next(), ..Catalog::default() };
        for rule in &written {
            let rule = order::link(rule, &by_name).into_owned();
            let cleaner = Cleaner::new(&rule, self.plugin.load()).await.unwrap();
            catalog.rules.insert(rule.name.clone(), LoadedRule::new(rule, Ok(cleaner)));
        }
        self.catalogs.send_replace(Arc::new(catalog));
    }

    pub async fn host(&self, leader_elect: bool) -> RunningHost {
        let (cluster, readiness) = (self.cluster(), Arc::new(Readiness::default()));
        let host = Host {
            info: HostInfo::learn(cluster.clone(), Site::default(), Duration::from_secs(600), usize::MAX).await,
            catalogs: self.catalogs.subscribe(),
            readiness: readiness.clone(),
            plugin_dir: Default::default(),
            drain_timeout: None,
        };
        let task = tokio::spawn(async move {
            if leader_elect { host.stand_for_election(cluster).await } else { host.act_alone(cluster).await }
        });
        pass(1).await;
        RunningHost { readiness, task: AbortOnDropHandle::new(task) }
    }

    pub fn create(&self, name: &str) {
        self.api.create(TARGETS, json!({"metadata": {"name": name}}));
    }

    pub fn patch(&self, name: &str, patch: Value) {
        self.api.patch(&format!("{TARGETS}/{name}"), &patch).unwrap();
    }

    pub fn delete(&self, name: &str) {
        self.patch(name, json!({"metadata": {"deletionTimestamp": jiff::Timestamp::now()}}));
    }

    /// Creates the objects, lets the host protect them, and deletes them.
    pub async fn doom(&self, names: impl IntoIterator<Item = impl AsRef<str>> + Clone) {
        names.clone().into_iter().for_each(|name| self.create(name.as_ref()));
        pass(1).await;
        names.into_iter().for_each(|name| self.delete(name.as_ref()));
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        self.api.get(&format!("{TARGETS}/{name}"))
    }

    pub fn finalizers(&self, name: &str) -> Value {
        self.get(name).unwrap()["metadata"]["finalizers"].clone()
    }

    /// The status annotation of rule `main`, or null.
    pub fn status(&self, name: &str) -> Value {
        let object = self.get(name).unwrap();
        object["metadata"]["annotations"]["status.epilogue.dev/main"].as_str().unwrap_or("null").parse().unwrap()
    }

    /// Changes the ledger as a command would, and returns it.
    pub async fn ledger(&self, mut change: impl FnMut(&mut Ledger)) -> Ledger {
        let store = LedgerStore::new(self.cluster(), Instance::default());
        let changed = |ledger: &mut Ledger| {
            change(ledger);
            ledger.clone()
        };
        store.update(changed).await.unwrap()
    }

    fn cluster(&self) -> Arc<Cluster> {
        Arc::new(Cluster::new(self.api.client(), "host".to_owned()))
    }
}

pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("o{index}")).collect()
}
