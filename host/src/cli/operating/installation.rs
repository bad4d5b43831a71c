//! Finds an installation by its ledger.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::cli::connection::Connection;
use crate::cluster::{ApiError, Cluster, LedgerStore};
use crate::ledger::Ledger;
use crate::object::Object;
use crate::rule::{Class, Instance, Match, Rule, RuleObject, Standing};
use crate::text;

const POLL: Duration = Duration::from_millis(200);
/// A host that is alive answers within a heartbeat, and one that is not has fallen silent by then.
const ANSWER_TIME: Duration = Duration::from_secs(60);

pub struct Installation {
    /// Its host namespace is the ledger's.
    pub cluster: Arc<Cluster>,
    pub store: LedgerStore,
    pub ledger: Ledger,
    /// With the orphan rules.
    pub rules: Vec<Rule>,
    pub instance: Instance,
    pub classes: Vec<Arc<Class>>,
    /// The NamespaceRules, once a command has asked for them. Those in force are then among the rules.
    pub teams: Option<Result<Vec<Arc<RuleObject>>, String>>,
    /// The finalizers and bounds of other installations of this instance, once something has asked for them.
    pub(super) neighbours: OnceCell<Result<Vec<(String, Match)>, ApiError>>,
}

/// There is no ledger, as opposed to one that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotInstalled(String);

impl Installation {
    pub async fn find(cluster: &Cluster, connection: &Connection) -> Result<Self> {
        let namespace = match &connection.host_namespace {
            Some(namespace) => namespace.clone(),
            None => search(cluster, connection).await?,
        };
        Self::at(Arc::new(cluster.hosted_in(&namespace)), &connection.instance).await
    }

    /// In the cluster's host namespace.
    pub async fn at(cluster: Arc<Cluster>, instance: &Instance) -> Result<Self> {
        let store = LedgerStore::new(cluster.clone(), instance.clone());
        let missing =
            || NotInstalled(format!("there is no ledger {}; check --host-namespace and --instance", store.place()));
        let ledger = store.read().await?.ok_or_else(missing)?.ledger;
        let rules = ledger.recorded_rules(instance).map_err(|why| anyhow!(why))?;
        let site = ledger.site(instance);
        let classes =
            ledger.classes.iter().filter_map(|(name, record)| record.class(name, &site).map(Arc::new)).collect();
        Ok(Self {
            cluster,
            store,
            ledger,
            rules,
            classes,
            teams: None,
            instance: instance.clone(),
            neighbours: OnceCell::new(),
        })
    }

    /// A rule and its orphan rules; or for `class:NAME`, a rule that stands for the class.
    pub fn rules_called(&self, name: &str) -> Result<Vec<&Rule>> {
        let all = || self.rules.iter().chain(self.classes.iter().map(|class| &class.widest));
        let rules: Vec<_> = all().filter(|rule| rule.name == name).collect();
        if rules.is_empty() {
            if let Some(Err(why)) = &self.teams {
                bail!("{why}");
            }
            let hint = text::nearest_hint(name, all().map(|rule| rule.name.as_str()));
            bail!("the ledger {} knows no rule {name:?}{hint}", self.store.place());
        }
        Ok(rules)
    }

    /// Without the rules of other namespaces' teams.
    pub fn rules_around(&self, object: &Object) -> Vec<&Rule> {
        let is_near = |rule: &&Rule| rule.team.is_none() || rule.team_namespace() == object.namespace();
        self.rules.iter().filter(is_near).collect()
    }

    pub fn loaded_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.standing != Standing::Orphaned)
    }

    /// Returns once the leader has obeyed the request with this serial, or no host is alive to do so.
    pub async fn wait_for_the_host(&self, serial: u64, to: &str, is_reflected: impl Fn(&Ledger) -> bool) -> Result<()> {
        let answered = async {
            for polls in 0.. {
                let ledger = self.store.read().await?.context("the ledger was deleted")?.ledger;
                let has_obeyed =
                    ledger.host.as_ref().is_some_and(|host| host.obeyed >= serial) && is_reflected(&ledger);
                if has_obeyed || !ledger.has_live_host(Timestamp::now()) {
                    break;
                }
                if polls == 10 {
                    eprintln!("Waiting for the host to {to}, or to be known as dead.");
                }
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        tokio::time::timeout(ANSWER_TIME, answered)
            .await
            .with_context(|| format!("the host does not confirm the request to {to}"))?
    }

    pub fn plugin_digest(&self, rule: &Rule) -> Option<&str> {
        match &rule.team {
            Some(team) => self.ledger.classes.get(&team.class.name)?.plugin_digest.as_deref(),
            None => self.ledger.rules.get(&rule.name)?.plugin_digest.as_deref(),
        }
    }

    pub fn has_live_host(&self) -> bool {
        self.ledger.has_live_host(Timestamp::now())
    }
}

async fn search(cluster: &Cluster, connection: &Connection) -> Result<String> {
    let own = cluster.context_namespace().to_owned();
    let ledgers = match LedgerStore::find_all(cluster).await {
        Err(error) if error.is_forbidden() => {
            let store = LedgerStore::new(Arc::new(cluster.hosted_in(&own)), connection.instance.clone());
            let found = store.read().await.ok().flatten().map(|_| own);
            return found
                .context("you may not list ConfigMaps to find the ledger; name its namespace with --host-namespace");
        }
        ledgers => ledgers.context("cannot look for the ledger")?,
    };
    let (ours, others): (Vec<_>, Vec<_>) =
        ledgers.into_iter().partition(|(_, instance)| *instance == connection.instance);
    match ours.as_slice() {
        [(namespace, _)] => Ok(namespace.clone()),
        [] if others.is_empty() => {
            Err(NotInstalled("this cluster has no Epilogue ledger; a host writes one when it first runs".to_owned())
                .into())
        }
        [] => {
            let names: Vec<_> = others.iter().map(|(_, instance)| instance.to_string()).collect();
            Err(NotInstalled(format!(
                "there is no instance {}; choose with --instance from {}",
                connection.instance,
                names.join(", ")
            ))
            .into())
        }
        // Anyone may label a ConfigMap in a namespace of their own, so none is preferred.
        _ => {
            let namespaces: Vec<_> = ours.iter().map(|(namespace, _)| namespace.as_str()).collect();
            bail!(
                "there are ledgers in several namespaces; choose with --host-namespace from {}",
                namespaces.join(", ")
            )
        }
    }
}

/// Credentials are in the host's namespace. Before there is a host, the context's stands for it.
pub async fn connect_beside_the_host(connection: &Connection) -> Result<Arc<Cluster>> {
    let cluster = connection.connect().await?;
    if connection.host_namespace.is_none() {
        match Installation::find(&cluster, connection).await {
            Ok(installation) => return Ok(installation.cluster),
            Err(error) if error.is::<NotInstalled>() => {}
            Err(error) => {
                eprintln!(
                    "note: taking {} for the host's namespace: {}",
                    cluster.host_namespace(),
                    text::line(error.to_string())
                );
            }
        }
    }
    Ok(Arc::new(cluster))
}
