//! Keeps a finalizer on each Secret that protected objects log in with, so that it outlives them.

mod keeper;
pub mod needs;
mod watcher;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::HostInfo;
use super::context::ControllerContext;
use super::in_flight::InFlight;
use super::rule_set::RuleSet;
use crate::task;
use keeper::Keeper;
use needs::SecretKey;
use watcher::{Coverage, SecretWatcher};

const SECRETS_AT_ONCE: usize = 16;

pub async fn run(context: Arc<ControllerContext>, adds: InFlight, info: HostInfo) {
    let finalizer = info.site.instance.secret_finalizer();
    let permits = Semaphore::new(SECRETS_AT_ONCE);
    let keeper = Arc::new(Keeper {
        context: context.clone(),
        adds,
        instance: info.site.instance.clone(),
        finalizer: finalizer.clone(),
        permits,
    });
    // The Secrets that are not as they should be, each with a task of its own.
    let (mut unsettled, mut tasks) = (HashMap::<SecretKey, watch::Sender<()>>::new(), Tasks(JoinSet::new()));
    let mut watchers = BTreeMap::new();
    let mut last = Arc::<RuleSet>::default();
    let mut rule_sets = context.rule_sets.clone();
    rule_sets.mark_changed();
    loop {
        tokio::select! {
            Ok(()) = rule_sets.changed() => {
                let before = std::mem::replace(&mut last, rule_sets.borrow_and_update().clone());
                let wanted: Vec<_> = last.secret_claims.iter().flat_map(Coverage::of).collect();
                watchers.retain(|coverage, _| wanted.contains(coverage));
                for coverage in wanted {
                    watchers.entry(coverage.clone()).or_insert_with(|| {
                        let watcher = SecretWatcher { context: context.clone(), finalizer: finalizer.clone(), coverage };
                        AbortOnDropHandle::new(task::spawn("watch of Secrets", watcher.run(info.resync_interval)))
                    });
                }
                // One team's edits must not have every other Secret read again.
                let concerned = unsettled.iter().filter(|((namespace, _), _)| !last.is_alike_in(namespace, &before));
                concerned.for_each(|(_, wake)| wake.send_replace(()));
            }
            keys = context.secret_needs.changes() => {
                for key in keys {
                    unsettled.entry(key.clone()).or_insert_with(|| tasks.start(keeper.clone(), key)).send_replace(());
                }
            }
            Some(Ok((key, changes))) = tasks.0.join_next() => {
                if changes.has_changed().is_ok_and(|has| has) && !context.draining.is_cancelled() {
                    context.secret_needs.note_change(key.clone());
                }
                unsettled.remove(&key);
            }
        }
    }
}

struct Tasks(JoinSet<(SecretKey, watch::Receiver<()>)>);

impl Tasks {
    fn start(&mut self, keeper: Arc<Keeper>, key: SecretKey) -> watch::Sender<()> {
        let (wake, mut changes) = watch::channel(());
        self.0.spawn(task::vital("finalizer of a Secret", async move {
            keeper.keep(&key, &mut changes).await;
            (key, changes)
        }));
        wake
    }
}
