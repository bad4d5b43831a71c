//! Counts the hosts' reads of single objects, to tell which cleanups began without one.

use std::collections::HashMap;

use epilogue_tests::Proxy;
use epilogue_tests::audit::{Call, Past};

/// By path.
#[derive(Default)]
pub struct Reads(HashMap<String, usize>);

impl Reads {
    /// Empties the proxy's record, which would otherwise grow with the run.
    pub fn collect(&mut self, proxy: &Proxy) {
        for request in proxy.take().into_iter().filter(|request| request.method == "GET") {
            *self.0.entry(request.path.split('?').next().unwrap().to_owned()).or_default() += 1;
        }
    }

    /// How many calls are left once each read is paired with a call for the same name. Hosts also read for other
    /// reasons, so this is the least number of attempts that began from the watch.
    pub fn calls_without_one(&self, collection: &str, past: &Past, calls: &[Call]) -> usize {
        let mut by_name = HashMap::<_, usize>::new();
        for name in calls.iter().filter_map(|call| past.name_of(&call.uid)) {
            *by_name.entry(name).or_default() += 1;
        }
        let reads = |name| self.0.get(&format!("{collection}/{name}")).copied().unwrap_or_default();
        by_name.into_iter().map(|(name, calls)| calls.saturating_sub(reads(name))).sum()
    }
}
