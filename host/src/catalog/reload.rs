//! Follows the plugin directory, and publishes a catalog for each settled change.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::watch;
use tracing::{debug, error, info, trace, warn};

use super::Catalog;
use super::listing::{Listing, Stamp};
use super::loader::{Loader, Report};
use super::notifier::Notifier;
use super::plugins::Patience;

/// The gap between the two reads that have to agree.
const SETTLE: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

pub struct Reloader {
    directory: PathBuf,
    loader: Loader,
    notifier: Notifier,
    stamp: Option<Stamp>,
    digests: Option<Vec<(String, Result<String, String>)>>,
    report: Report,
    /// A fault can pass with no change to the files, as when a plugin timed out on a busy node.
    retry: Option<(Instant, Duration)>,
    /// A plugin has come from the background since the last load.
    has_arrival: bool,
}

impl Reloader {
    /// Loads the first catalog. Only a directory that cannot be read is an error.
    pub async fn start(directory: PathBuf, loader: Loader) -> Result<(Self, Arc<Catalog>)> {
        let mut reloader = Self {
            directory,
            loader,
            notifier: Notifier::default(),
            stamp: None,
            digests: None,
            report: Report::default(),
            retry: None,
            has_arrival: false,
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
        let mut failing = false;
        loop {
            let notified = tokio::select! {
                changed = tokio::time::timeout(poll_interval, self.notifier.changed()) => changed.is_ok(),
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
                Err(error) if !failing => error!(%error, "cannot read the plugin directory; the loaded rules stay"),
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
        let changed = digests != self.digests;
        let is_retry = !changed && self.is_retry_due();
        if !changed && !is_retry && !self.has_arrival {
            return Ok(None);
        }
        // A plugin that has just failed is not tried again merely because another arrived.
        let patience = Patience::Quick { try_again: changed || is_retry };
        let (catalog, report) = self.loader.load_with(&listing.documents(), &listing.plugins, patience).await;
        self.has_arrival = false;
        if changed || report != self.report {
            log(&catalog, &report);
        }
        let next = |delay: Duration| if is_retry { (delay * 2).min(LONGEST_RETRY) } else { delay };
        let delay = self.retry.filter(|_| !changed).map_or(FIRST_RETRY, |(_, delay)| next(delay));
        self.retry = (!report.faults.is_empty()).then(|| (Instant::now(), delay));
        (self.digests, self.report) = (digests, Report { removed: Vec::new(), ..report });
        Ok(Some(catalog))
    }

    async fn settled_listing(&mut self) -> io::Result<Listing> {
        let read = |directory: &Path| Ok((Stamp::take(directory)?, Listing::read(directory)?));
        let mut earlier = self.on_disk(read).await;
        loop {
            tokio::time::sleep(SETTLE).await;
            if let Some(file) = self.notifier.unfinished_file() {
                debug!(?file, "waiting for a writer to finish");
                continue;
            }
            match (earlier, self.on_disk(read).await) {
                (Ok((_, before)), Ok((stamp, listing))) if before.digests() == listing.digests() => {
                    self.stamp = Some(stamp);
                    return Ok(listing);
                }
                (Err(_), Err(error)) => return Err(error),
                (_, later) => earlier = later,
            }
        }
    }

    async fn on_disk<T: Send + 'static>(&self, read: fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let directory = self.directory.clone();
        tokio::task::spawn_blocking(move || read(&directory)).await?
    }
}

fn log(catalog: &Catalog, report: &Report) {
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
