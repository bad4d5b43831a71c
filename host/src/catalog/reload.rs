//! Follows the plugin directory and the administrators' cluster objects, and publishes a catalog for each settled change.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryFutureExt;
use tokio::sync::watch;
use tracing::{debug, error, info, trace, warn};

use super::listing::{Digests, Listing, Stamp};
use super::loader::Loader;
use super::notifier::Notifier;
use super::plugins::WaitFor;
use super::{Catalog, LoadReport, Revision, RuleObjects};
use crate::document::Diagnostic;

/// The gap between the two reads that have to agree.
const SETTLE: Duration = Duration::from_millis(100);
/// How long a settled change waits for other files, which may belong to the same edit.
const SET_PATIENCE: Duration = Duration::from_secs(1);
/// How long a file may go on changing before that counts as a fault.
const FILE_PATIENCE: Duration = Duration::from_secs(10);
const RESTLESS: &str = "is still being written, or keeps changing, so it is not loaded";
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

pub struct Reloader {
    directory: PathBuf,
    loader: Loader,
    notifier: Notifier,
    stamp: Option<Stamp>,
    digests: Option<Digests>,
    report: LoadReport,
    /// A fault can pass with no change to the files, as when a plugin timed out on a busy node.
    retry: Option<(Instant, Duration)>,
    /// A plugin has come from the background since the last load.
    has_arrival: bool,
    objects: RuleObjects,
    /// The revision of the objects at the last load.
    objects_loaded: u64,
}

impl Reloader {
    /// Loads the first catalog. Only a directory that cannot be read is an error.
    pub async fn start(directory: PathBuf, loader: Loader, objects: RuleObjects) -> Result<(Self, Arc<Catalog>)> {
        let mut reloader = Self {
            directory,
            loader,
            notifier: Notifier::default(),
            stamp: None,
            digests: None,
            report: LoadReport::default(),
            retry: None,
            has_arrival: false,
            objects,
            objects_loaded: 0,
        };
        let catalog = reloader
            .reload()
            .await
            .with_context(|| format!("cannot read the plugin directory {}", reloader.directory.display()))?;
        if let Err(error) = reloader.notifier.follow(&reloader.directory) {
            warn!(%error, "file notifications are not available; changes will be found by polling");
        }
        Ok((reloader, catalog.unwrap_or_default()))
    }

    pub async fn run(mut self, poll_interval: Duration, catalogs: watch::Sender<Arc<Catalog>>) {
        let (mut failing, mut object_changes) = (false, self.objects.changes());
        loop {
            let notified = tokio::select! {
                changed = tokio::time::timeout(poll_interval, self.notifier.changed()) => changed.is_ok(),
                Ok(()) = object_changes.wait_for(|()| self.objects.revision() != self.objects_loaded).map_ok(drop), if !failing => true,
                () = self.loader.arrival() => {
                    self.has_arrival = true;
                    true
                }
            };
            if !notified && !failing && !self.is_retry_due() && self.on_disk(Stamp::take).await.ok() == self.stamp {
                trace!("polled the plugin directory; nothing changed");
                continue;
            }
            let reloaded = self.reload().await;
            match &reloaded {
                Ok(Some(catalog)) => _ = catalogs.send_replace(catalog.clone()),
                Err(error) if !failing => {
                    error!(%error, "cannot read the plugin directory; the loaded rules stay");
                    let why = format!("cannot be read, so the loaded rules stay: {error}");
                    let mut catalog = Catalog { revision: Revision::next(), ..Catalog::clone(&catalogs.borrow()) };
                    catalog.faults.push(Diagnostic::new(&self.directory.to_string_lossy(), None, why));
                    catalogs.send_replace(Arc::new(catalog));
                    // The next load has to take that fault away, even if no file has changed.
                    self.digests = None;
                }
                Ok(None) | Err(_) => {}
            }
            failing = reloaded.is_err();
        }
    }

    fn is_retry_due(&self) -> bool {
        self.retry.is_some_and(|(since, delay)| since.elapsed() >= delay)
    }

    /// `None` if the files hold what they held before.
    async fn reload(&mut self) -> io::Result<Option<Arc<Catalog>>> {
        // Polling covers for a watch that cannot be set.
        _ = self.notifier.follow(&self.directory);
        let listing = self.settled_listing().await?;
        let digests = Some(listing.digests());
        let objects = self.objects.shared();
        let changed = digests != self.digests || objects.revision != self.objects_loaded;
        self.objects_loaded = objects.revision;
        let is_retry = !changed && self.is_retry_due();
        if !changed && !is_retry && !self.has_arrival {
            return Ok(None);
        }
        // A plugin that has just failed is not tried again merely because another arrived.
        let wait_for = WaitFor::QuickSources { try_again: changed || is_retry };
        let (catalog, report) = self.loader.reload(&listing.documents(), objects, &listing.plugins, wait_for).await;
        self.has_arrival = false;
        if changed || report != self.report {
            log(&catalog, &report);
        }
        let next = |delay: Duration| if is_retry { (delay * 2).min(LONGEST_RETRY) } else { delay };
        let delay = self.retry.filter(|_| !changed).map_or(FIRST_RETRY, |(_, delay)| next(delay));
        self.retry = (!report.faults.is_empty()).then(|| (Instant::now(), delay));
        (self.digests, self.report) = (digests, LoadReport { removed: Vec::new(), ..report });
        Ok(Some(catalog))
    }

    /// Waits for two reads that agree. A file that does not come to rest is set aside, so that it holds up no other.
    async fn settled_listing(&mut self) -> io::Result<Listing> {
        let read = |directory: &Path| Ok((Stamp::take(directory)?, Listing::read(directory)?));
        let (started, mut earlier) = (Instant::now(), self.on_disk(read).await.map(|(_, listing)| listing.digests()));
        loop {
            tokio::time::sleep(SETTLE).await;
            let unfinished = self.notifier.unfinished_files();
            let (before, (stamp, mut listing)) = match (earlier, self.on_disk(read).await) {
                (Ok(before), Ok(later)) => (before, later),
                (Err(_), Err(error)) => return Err(error),
                (_, later) => {
                    earlier = later.map(|(_, listing)| listing.digests());
                    continue;
                }
            };
            let digests = listing.digests();
            let restless: BTreeSet<_> = differing(&before, &digests).cloned().chain(unfinished).collect();
            if started.elapsed() >= self.wait_for(&restless, &digests) {
                restless.iter().for_each(|name| listing.set_aside(name, RESTLESS));
                // Without a stamp, each poll looks again.
                self.stamp = restless.is_empty().then_some(stamp);
                return Ok(listing);
            }
            debug!(files = ?restless, "waiting for a writer to finish");
            earlier = Ok(digests);
        }
    }

    fn wait_for(&self, restless: &BTreeSet<String>, digests: &Digests) -> Duration {
        let Some(loaded) = &self.digests else {
            return if restless.is_empty() { Duration::ZERO } else { SET_PATIENCE };
        };
        let is_set_aside =
            |name: &String| loaded.get(name).is_some_and(|digest| digest.as_ref().is_err_and(|why| why == RESTLESS));
        if restless.iter().all(is_set_aside) {
            Duration::ZERO
        } else if self.has_arrival || differing(loaded, digests).any(|name| !restless.contains(name)) {
            SET_PATIENCE
        } else {
            FILE_PATIENCE
        }
    }

    async fn on_disk<T: Send + 'static>(&self, read: fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let directory = self.directory.clone();
        tokio::task::spawn_blocking(move || read(&directory)).await?
    }
}

fn differing<'a>(a: &'a Digests, b: &'a Digests) -> impl Iterator<Item = &'a String> {
    a.keys().chain(b.keys()).filter(|name| a.get(*name) != b.get(*name))
}

fn log(catalog: &Catalog, report: &LoadReport) {
    report.faults.iter().for_each(|fault| error!("{fault}"));
    report.notices.iter().for_each(|notice| info!("{notice}"));
    for rule in &report.kept {
        warn!(rule, "the last good version of this rule stays in use");
    }
    for plugin in &report.awaited {
        info!(plugin, "this plugin is loading in the background");
    }
    for rule in &report.removed {
        warn!(rule, "this rule was removed; objects keep its finalizer");
    }
    let rules = catalog.rules.keys().map(String::as_str).collect::<Vec<_>>().join(",");
    info!(rules, faults = report.faults.len(), "loaded the plugin directory");
}
