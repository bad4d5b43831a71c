//! What the controller's tasks tell `epilogue status`, by way of the ledger.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::cluster::KindName;
use crate::ledger::{Failure, Scan, Trouble};

#[derive(Clone, Default)]
pub struct HostHealth {
    /// By a key of the reporter's choice.
    pub troubles: BTreeMap<String, Trouble>,
    pub failures: Vec<Failure>,
    pub missed: BTreeMap<String, u64>,
    pub scans: BTreeMap<String, Scan>,
    /// The last request in the ledger that has taken effect.
    pub obeyed: u64,
    /// The kinds that this host has found missing, and since when each has been served.
    pub late_kinds: BTreeMap<KindName, Option<Timestamp>>,
}

#[derive(Clone, Default)]
pub struct HealthReporter(watch::Sender<HostHealth>);

impl HealthReporter {
    pub fn subscribe(&self) -> watch::Receiver<HostHealth> {
        self.0.subscribe()
    }

    /// Sets or clears something that `epilogue status` shows.
    pub fn set_trouble(&self, key: String, trouble: Option<Trouble>) {
        self.0.send_if_modified(|health| match trouble {
            Some(trouble) => health.troubles.insert(key, trouble.clone()) != Some(trouble),
            None => health.troubles.remove(&key).is_some(),
        });
    }

    pub fn set_failures(&self, failures: Vec<Failure>, missed: BTreeMap<String, u64>) {
        self.0.send_if_modified(|health| {
            let is_news = health.failures != failures || health.missed != missed;
            (health.failures, health.missed) = (failures, missed);
            is_news
        });
    }

    pub fn set_scan(&self, rule: &str, scan: Option<Scan>) {
        self.0.send_modify(|health| match scan {
            Some(scan) => _ = health.scans.insert(rule.to_owned(), scan),
            None => _ = health.scans.remove(rule),
        });
    }

    pub fn set_served(&self, kind: &KindName, is_served: bool) {
        self.0.send_if_modified(|health| match health.late_kinds.get_mut(kind) {
            Some(since @ None) if is_served => since.replace(Timestamp::now()).is_none(),
            _ => !is_served && health.late_kinds.insert(kind.clone(), None) != Some(None),
        });
    }

    pub fn set_obeyed(&self, serial: u64) {
        self.0.send_modify(|health| health.obeyed = health.obeyed.max(serial));
    }
}
