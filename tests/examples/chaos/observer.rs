//! Runs `epilogue status` again and again, as a monitor would, and notes where in the cluster's history it did.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use epilogue_tests::audit::Outside;
use epilogue_tests::{Ran, Scene};

/// How long `status` has to notice an object that is unprotected or stuck.
pub const NOTICE: Duration = Duration::from_secs(30);
const GAP: Duration = Duration::from_secs(2);

struct Sample {
    at: Instant,
    /// etcd's, before and after the command.
    revisions: RangeInclusive<u64>,
    leader: Option<String>,
    was_content: bool,
}

#[derive(Default)]
pub struct Observer(RefCell<Vec<Sample>>);

impl Observer {
    pub async fn run(&self, scene: &Scene, outside: &Outside) -> Infallible {
        let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/epilogue-leader", scene.host_namespace);
        loop {
            let (at, before) = (Instant::now(), outside.revision().await);
            // Not through the scene's proxy, which would keep and rewrite every page of every list.
            let mut status = scene.command("status");
            status.env("KUBECONFIG", &scene.admin_kubeconfig);
            let was_content = Ran::from(status).await.code == 0;
            let lease = scene.api.call("GET", &lease, None).await.unwrap_or_default();
            let leader = lease["spec"]["holderIdentity"].as_str().map(str::to_owned);
            let revisions = before..=outside.revision().await;
            self.0.borrow_mut().push(Sample { at, revisions, leader, was_content });
            tokio::time::sleep(GAP).await;
        }
    }

    /// For each run that exited 0, the revisions from [`NOTICE`] before it to its end.
    ///
    /// Left out are the times in which the lead changed hands, since outages in a row can add up to more than that.
    pub fn quiet_spans(&self) -> Vec<RangeInclusive<u64>> {
        let samples = self.0.borrow();
        let span = |(index, last): (usize, &Sample)| {
            let first = samples[..index].iter().rposition(|earlier| last.at - earlier.at >= NOTICE)?;
            let has_one_leader = samples[first..index].iter().all(|sample| sample.leader == last.leader);
            (last.was_content && has_one_leader).then(|| *samples[first].revisions.start()..=*last.revisions.end())
        };
        samples.iter().enumerate().filter_map(span).collect()
    }

    /// How often it ran, and how often it exited 0.
    pub fn runs(&self) -> (usize, usize) {
        let samples = self.0.borrow();
        (samples.len(), samples.iter().filter(|sample| sample.was_content).count())
    }
}
