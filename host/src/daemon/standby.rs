//! Keeps a standby unready while it could not do the leader's work, so that a rolling update stops there.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tracing::warn;

use super::admin::Readiness;
use crate::catalog::Catalog;
use crate::cluster::LedgerStore;
use crate::rule::Standing;

const POLL: Duration = Duration::from_secs(2);

pub async fn vet(
    store: &LedgerStore,
    mut catalogs: watch::Receiver<Arc<Catalog>>,
    readiness: &Readiness,
) -> Infallible {
    loop {
        let catalog = catalogs.borrow_and_update().clone();
        let has_faults = !catalog.faults.is_empty() || !catalog.in_doubt.files.is_empty();
        let objection = if has_faults { objection(store, &catalog).await } else { None };
        if let (true, Some(why)) = (readiness.set_objection(objection.clone()), objection) {
            warn!("this standby is not ready: {why}");
        }
        if !catalog.is_loading() {
            readiness.set_started();
        }
        if let Ok(Err(_)) = tokio::time::timeout(POLL, catalogs.changed()).await {
            std::future::pending::<()>().await;
        }
    }
}

async fn objection(store: &LedgerStore, catalog: &Catalog) -> Option<String> {
    let ledger = match store.read().await {
        Ok(stored) => stored?.ledger,
        Err(error) => return Some(format!("its directory has faults, and the leader's rules are not known: {error}")),
    };
    let mut running =
        ledger.rules.iter().filter(|(_, record)| matches!(record.standing, Standing::Working | Standing::Replacing));
    let class = ledger.classes.iter().filter(|(_, record)| record.fault.is_none()).find_map(|(name, _)| {
        let fault = catalog.classes.by_name.get(name)?.fault.as_ref()?;
        Some(format!("the leader runs class {name}, which does not load here: {fault}"))
    });
    let rule = running.find_map(|(name, record)| {
        let fault = catalog.fault_of(name, record.file.as_deref())?;
        Some(format!("the leader runs rule {name}, which does not load here: {fault}"))
    });
    rule.or(class)
}
