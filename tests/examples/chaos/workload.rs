//! Creates, relabels, deletes and re-creates objects, and keeps a finalizer of its own on some.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use epilogue_tests::audit::{self, INTENT, RESOURCE, RETAIN};
use epilogue_tests::{HOLD, SECRET, Scene, TEAM_RULE, finalizers};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::groups::{Group, SECRET_NAME};

/// A worker for each entry. A faster run has several such crews.
const CREW: [Group; 5] = [Group::Live, Group::Watch, Group::Watch, Group::Shared, Group::Team];
/// A worker waits for each reply, so it cannot create many more objects a second than this.
const WORKERS_RATE: f64 = 2.5;
/// On average. Most objects then live through a change of leader.
const LIFETIME: Duration = Duration::from_secs(20);

pub struct Workload<'a> {
    scene: &'a Scene,
    seed: u64,
    created: Cell<usize>,
}

impl<'a> Workload<'a> {
    pub fn new(scene: &'a Scene, seed: u64) -> Self {
        Self { scene, seed, created: Cell::new(0) }
    }

    pub fn created(&self) -> usize {
        self.created.get()
    }

    /// Spreads the objects over `length`, and goes on until there are enough and the faults are over.
    pub async fn run_during(
        &self,
        faults: impl Future<Output = Result<()>>,
        objects: usize,
        length: Duration,
    ) -> Result<()> {
        let rate = objects as f64 / length.as_secs_f64();
        let workers = CREW.len() * (rate / WORKERS_RATE / CREW.len() as f64).ceil() as usize;
        let (is_over, pace) = (Cell::new(false), Duration::from_secs_f64(workers as f64 / rate));
        let goes_on = || !is_over.get() || self.created.get() < objects;
        let faults = async {
            let result = faults.await;
            is_over.set(true);
            result
        };
        tokio::join!(faults, futures::future::join_all((0..workers).map(|worker| self.work(worker, pace, &goes_on)))).0
    }

    /// Errors are part of the run: the audit goes by what the cluster stored.
    async fn work(&self, worker: usize, pace: Duration, goes_on: impl Fn() -> bool) {
        let (group, mut random) =
            (CREW[worker % CREW.len()], fastrand::Rng::with_seed(self.seed << 16 | worker as u64));
        // Only a release that was sent just now proves a watch current, so those who rely on one delete in bursts.
        let burst = match group {
            Group::Watch => 10,
            Group::Shared => 4,
            Group::Live | Group::Team => 1,
        };
        let (mut live, mut deleted, mut held) = (Vec::<(String, bool)>::new(), Vec::new(), Vec::<String>::new());
        let mut resource = 0;
        let mut ticks = tokio::time::interval_at(Instant::now() + pace.mul_f64(random.f64()), pace);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        for serial in (0..).take_while(|_| goes_on()) {
            ticks.tick().await;
            // A name that was just deleted, so that a successor meets the last one's cleanup.
            let name = deleted.pop_if(|_| random.u8(..4) == 0).unwrap_or_else(|| format!("w{worker}-{serial}"));
            // A third have the id of the one before.
            resource += usize::from(random.u8(..3) > 0);
            let (id, is_held) = (format!("r{worker}-{resource}"), random.u8(..4) == 0);
            let annotations = [
                is_held.then_some((INTENT, "keep")),
                (random.u8(..20) == 0).then_some((RETAIN, "yes")),
                (group == Group::Shared).then_some((RESOURCE, id.as_str())),
            ];
            let mut object = audit::target(&Vec::from_iter(annotations.into_iter().flatten()));
            if random.u8(..10) == 0 {
                object["metadata"]["labels"]["managed"] = json!("no");
            }
            self.create(group, &name, object).await;
            live.push((name, is_held));
            if random.u8(..3) == 0 {
                let change = json!({"metadata": {"labels": {"managed": if random.bool() { "yes" } else { "no" }}}});
                self.send("PATCH", group, &live[random.usize(..live.len())].0, change).await;
            }
            if live.len() >= burst && pace * (live.len() - burst / 2) as u32 > LIFETIME {
                for _ in 0..burst {
                    let (name, is_held) = live.swap_remove(random.usize(..live.len()));
                    self.delete(group, &name).await;
                    held.extend(is_held.then(|| name.clone()));
                    deleted.push(name);
                }
            }
            if !held.is_empty() && random.bool() {
                _ = self.let_go(group, &held.swap_remove(random.usize(..held.len()))).await;
            }
        }
    }

    pub async fn create(&self, group: Group, name: &str, mut object: Value) {
        object["metadata"]["name"] = json!(name);
        if self.scene.api.call("POST", &group.objects(self.scene), Some(&object)).await.is_ok() {
            self.created.set(self.created.get() + 1);
        }
    }

    pub async fn delete(&self, group: Group, name: &str) {
        self.send("DELETE", group, name, json!({})).await;
    }

    /// The team's Secret goes first and its rule last, and both have to wait for the cleanups.
    pub async fn delete_everything(&self) -> Result<()> {
        let (api, team) = (&self.scene.api, Group::Team.namespace(self.scene));
        api.call("DELETE", &format!("{}/{SECRET_NAME}", SECRET.path(&team)), None).await?;
        for group in Group::ALL {
            let finish = async |object: Value| {
                let name = object["metadata"]["name"].as_str().unwrap();
                self.delete(group, name).await;
                while finalizers(&object).contains(&HOLD) && !self.let_go(group, name).await? {}
                anyhow::Ok(())
            };
            let objects = self.list(&group.objects(self.scene)).await?;
            futures::stream::iter(objects).map(Ok).try_for_each_concurrent(16, finish).await?;
        }
        api.call("DELETE", &TEAM_RULE.path(&team), None).await.map(drop)
    }

    /// How many of those are still there.
    pub async fn left(&self) -> Result<usize> {
        let (team, mut left) = (Group::Team.namespace(self.scene), 0);
        let objects = Group::ALL.map(|group| group.objects(self.scene));
        for path in objects.into_iter().chain([SECRET.path(&team), TEAM_RULE.path(&team)]) {
            left += self.list(&path).await?.len();
        }
        Ok(left)
    }

    async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.scene.api.call("GET", path, None).await?["items"].take())?)
    }

    /// Removes the workload's finalizer. False if that lost a race.
    async fn let_go(&self, group: Group, name: &str) -> Result<bool> {
        let (api, path) = (&self.scene.api, format!("{}/{name}", group.objects(self.scene)));
        let (_, object) = api.send("GET", &path, None).await?;
        let Some(index) = finalizers(&object).iter().position(|name| *name == HOLD) else { return Ok(true) };
        let uid = &object["metadata"]["uid"];
        let announced = api
            .send("PATCH", &path, Some(&json!({"metadata": {"uid": uid, "annotations": {INTENT: "going"}}})))
            .await?;
        let entry = format!("/metadata/finalizers/{index}");
        let removal = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "test", "path": entry, "value": HOLD},
            {"op": "remove", "path": entry},
        ]);
        Ok(announced.0 == 200 && api.send("PATCH", &path, Some(&removal)).await?.0 == 200)
    }

    async fn send(&self, method: &str, group: Group, name: &str, body: Value) {
        _ = self.scene.api.send(method, &format!("{}/{name}", group.objects(self.scene)), Some(&body)).await;
    }
}
