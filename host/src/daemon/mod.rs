//! The process behind `epilogue run`: signals, probes, reloading and leadership around the controller.

mod admin;
mod leader;
mod open_files;
mod standby;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::info;

pub use admin::Readiness;
pub use leader::Host;

use crate::audit::AuditLog;
use crate::catalog::{Catalog, RuleObjects, TeamReloader};
use crate::catalog::{Loader, Reloader};
use crate::cluster::Cluster;
use crate::cluster::LedgerStore;
use crate::controller::HostInfo;
use crate::rule::Site;
use crate::task;

pub struct Setup {
    pub cluster: Arc<Cluster>,
    pub loader: Loader,
    pub site: Site,
    pub settings: Settings,
}

pub struct Settings {
    pub plugin_dir: PathBuf,
    pub cluster_rules: bool,
    pub leader_elect: bool,
    pub admin_addr: String,
    pub poll_interval: Duration,
    pub resync_interval: Duration,
    pub drain_timeout: Option<Duration>,
    pub audit_log: Option<AuditLog>,
}

/// Runs until a signal. The signals are caught from before `setup`, which may take a while.
pub async fn run(setup: impl Future<Output = Result<Setup>>) -> Result<()> {
    let readiness = Arc::new(Readiness::default());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut next_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    tokio::select! {
        result = async { serve(setup.await?, readiness.clone()).await } => result?,
        name = task::first_death() => bail!("the task `{name}` failed, so the host stops; its objects stay held"),
        () = async {
            next_signal().await;
            readiness.draining.cancel();
            next_signal().await;
        } => bail!("stopped by a second signal; objects with unfinished attempts stay held"),
    }
    info!("stopped");
    Ok(())
}

async fn serve(Setup { cluster, loader, site, settings }: Setup, readiness: Arc<Readiness>) -> Result<()> {
    let open_files = open_files::raise_limit();
    admin::serve(&settings.admin_addr, readiness.clone()).await?;
    let start = async {
        let learn = HostInfo::learn(cluster.clone(), site.clone(), settings.resync_interval, open_files);
        if settings.cluster_rules {
            let (info, objects) = (learn.await, RuleObjects::follow(&cluster, &site, settings.resync_interval).await);
            let catalogs = follow_with_teams(&settings, loader, &cluster, &site, objects.clone()).await?;
            return Ok((catalogs, HostInfo { rule_objects: Some(objects), ..info }));
        }
        tokio::try_join!(follow(&settings, loader, RuleObjects::default()), async { Ok(learn.await) })
    };
    let Some(started) = readiness.draining.run_until_cancelled(start).await else { return Ok(()) };
    let (catalogs, info) = started?;
    let info = HostInfo { audit_log: settings.audit_log, ..info };
    task::spawn("readiness", readiness.clone().follow(catalogs.clone()));

    let host =
        Host { info, catalogs, readiness, plugin_dir: settings.plugin_dir, drain_timeout: settings.drain_timeout };
    if settings.leader_elect { host.stand_for_election(cluster).await } else { host.act_alone(cluster).await }
}

/// Returns once there is a first catalog.
async fn follow(settings: &Settings, loader: Loader, objects: RuleObjects) -> Result<watch::Receiver<Arc<Catalog>>> {
    let (reloader, catalog) = Reloader::start(settings.plugin_dir.clone(), loader, objects).await?;
    let (publisher, catalogs) = watch::channel(catalog);
    task::spawn("reloader", reloader.run(settings.poll_interval, publisher));
    Ok(catalogs)
}

async fn follow_with_teams(
    settings: &Settings,
    mut loader: Loader,
    cluster: &Arc<Cluster>,
    site: &Site,
    objects: RuleObjects,
) -> Result<watch::Receiver<Arc<Catalog>>> {
    // The ledger's writer reports one that cannot be read.
    if let Ok(Some(stored)) = LedgerStore::new(cluster.clone(), site.instance.clone()).read_patiently().await {
        loader.remember(&stored.ledger);
    }
    let mut bases = follow(settings, loader, objects.clone()).await?;
    let base = bases.borrow_and_update().clone();
    let (reloader, catalog) = TeamReloader::start(objects, base).await;
    let (publisher, catalogs) = watch::channel(catalog);
    task::spawn("reloader of teams' rules", reloader.run(bases, publisher));
    Ok(catalogs)
}
