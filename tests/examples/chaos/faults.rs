//! What goes wrong, and when.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use epilogue_tests::audit::{Mood, Outside};
use epilogue_tests::{Build, ControlPlane, Fault, Gate, Host, Proxy, Scene, until};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use crate::groups::{self, Group, write_live_rule};
use crate::observer::NOTICE;
use crate::reads::Reads;
use crate::workload::Workload;

/// Longer than the lease, so that the standby takes over.
const OUTAGE: Duration = Duration::from_secs(17);
/// Long enough that `status` has to notice.
const LONG: Duration = NOTICE.saturating_add(Duration::from_secs(8));
const SHORT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Strike {
    KillLeader,
    StopAndContinueLeader,
    StallLeadersNetwork,
    TerminateLeader,
    RestartApiServer,
    LoseReplies,
    SwapPlugin,
    BreakBackend,
    DeadWebhook,
    QuietWatch,
    RestartWithTypo,
    PauseAmidRestlessFile,
}

/// Of the chosen faults, or of all.
pub fn schedule(seed: u64, rounds: usize, chosen: &[Strike]) -> Vec<Strike> {
    let mut schedule = if chosen.is_empty() { Strike::value_variants() } else { chosen }.repeat(rounds);
    fastrand::Rng::with_seed(seed).shuffle(&mut schedule);
    schedule
}

impl Strike {
    pub fn usual_length(&self) -> Duration {
        match self {
            Self::KillLeader | Self::StopAndContinueLeader | Self::StallLeadersNetwork => OUTAGE + 2 * SHORT,
            Self::DeadWebhook | Self::QuietWatch | Self::RestartWithTypo => LONG + 2 * SHORT,
            _ => 4 * SHORT,
        }
    }
}

pub struct Setup<'a> {
    plane: ControlPlane,
    pub scene: &'a Scene,
    pub outside: &'a Outside,
    pub replicas: [(Host, Proxy); 2],
    reads: Reads,
    swaps: u8,
}

impl<'a> Setup<'a> {
    pub async fn set(plane: ControlPlane, scene: &'a Scene, outside: &'a Outside) -> Self {
        groups::install(scene, outside).await;
        let replicas = [scene.replica().await, scene.replica().await];
        for (host, _) in &replicas {
            host.ready().await;
        }
        Self { plane, scene, outside, replicas, reads: Reads::default(), swaps: 0 }
    }

    pub fn stop_hosts(mut self) -> (ControlPlane, Reads) {
        for (host, proxy) in self.replicas {
            drop(host);
            self.reads.collect(&proxy);
        }
        (self.plane, self.reads)
    }

    /// `calm` is shared out between the faults.
    pub async fn strike_all(&mut self, schedule: Vec<Strike>, calm: Duration, workload: &Workload<'_>) -> Result<()> {
        let started = Instant::now();
        for (index, strike) in schedule.iter().enumerate() {
            sleep(calm / schedule.len() as u32).await;
            let leader = self.leader().await;
            sleep(SHORT).await;
            let (seconds, objects) = (started.elapsed().as_secs(), workload.created());
            println!("{:>3}/{} {strike:?}, after {seconds} s and {objects} objects", index + 1, schedule.len());
            // So that the fault finds attempts under way and objects held.
            self.outside.set(if index % 2 == 0 { Mood::Hanging } else { Mood::Failing });
            sleep(SHORT / 4).await;
            self.outside.set(Mood::Working);
            self.strike(*strike, leader).await?;
            self.replicas.iter().for_each(|(_, proxy)| self.reads.collect(proxy));
        }
        Ok(())
    }

    async fn strike(&mut self, strike: Strike, leader: usize) -> Result<()> {
        let (host, network) = &mut self.replicas[leader];
        match strike {
            Strike::KillLeader | Strike::TerminateLeader => {
                let is_killed = matches!(strike, Strike::KillLeader);
                if !is_killed {
                    // The slowest hand-over is the one with attempts that outlast the drain.
                    self.outside.set(Mood::Hanging);
                    sleep(SHORT / 2).await;
                }
                let signalled = Instant::now();
                host.signal(if is_killed { Signal::KILL } else { Signal::TERM });
                self.replicas[1 - leader].0.exports("epilogue_leader", |leads| leads == 1.0).await;
                println!("        the standby led after {:.1} s", signalled.elapsed().as_secs_f64());
                self.outside.set(Mood::Working);
                self.replace(leader).await;
            }
            Strike::StopAndContinueLeader => {
                host.signal(Signal::STOP);
                sleep(OUTAGE).await;
                host.signal(Signal::CONT);
            }
            Strike::StallLeadersNetwork => {
                // What was sent meanwhile arrives late, when another host leads.
                let gate = Gate::default();
                let stalled = gate.clone();
                network.inject(move |_| Some(Fault::Delay(stalled.clone())));
                network.mute();
                sleep(OUTAGE).await;
                network.heal();
                gate.open();
            }
            Strike::RestartApiServer => self.plane.restart_api_server(&[]).await?,
            Strike::LoseReplies => {
                let mut requests = 0;
                network.inject(move |_| {
                    requests += 1;
                    [Some(Fault::LoseReply), None, Some(Fault::Refuse(429)), None, None]
                        .into_iter()
                        .nth(requests % 5)
                        .flatten()
                });
                network.sever();
                sleep(3 * SHORT).await;
                network.heal();
            }
            Strike::SwapPlugin => {
                let plugin = Build::guest("http-call");
                self.scene.write("cleaner.wasm", &plugin[..plugin.len() / 2]);
                sleep(SHORT).await;
                self.scene.remove("cleaner.wasm");
                sleep(SHORT).await;
                // An empty custom section with a name of one letter makes it another version.
                self.swaps += 1;
                self.scene.write("cleaner.wasm", [plugin, vec![0, 2, 1, b'a' + self.swaps % 2]].concat());
                host.exports("epilogue_load_faults", |faults| faults == 0.0).await;
            }
            Strike::DeadWebhook => {
                let namespaces = Group::ALL.map(|group| group.namespace(self.scene));
                join_all(namespaces.iter().map(|namespace| self.scene.install_dead_webhook(namespace))).await;
                sleep(LONG).await;
                join_all(namespaces.iter().map(|namespace| self.scene.remove_dead_webhook(namespace))).await;
            }
            Strike::QuietWatch => {
                network.mute();
                sleep(LONG).await;
            }
            Strike::RestartWithTypo => {
                write_live_rule(self.scene, self.outside, json!({"retyr": {}}));
                // The standby first, so that it does not take over with the last good version.
                for index in [1 - leader, leader] {
                    self.replicas[index].0.terminate();
                    self.replicas[index].0.exit().await;
                    self.replace(index).await;
                }
                sleep(LONG).await;
                write_live_rule(self.scene, self.outside, json!({}));
            }
            Strike::PauseAmidRestlessFile => {
                self.scene.epilogue("pause --all").await.says(0, &[]);
                for serial in 0..200 {
                    self.scene.write("restless.json", json!({"serial": serial}).to_string());
                    sleep(Duration::from_millis(20)).await;
                }
                self.scene.remove("restless.json");
                self.scene.epilogue("resume --all").await.says(0, &[]);
            }
            Strike::BreakBackend => {
                for mood in [Mood::Failing, Mood::Hanging, Mood::Forgetful] {
                    self.outside.set(mood);
                    sleep(SHORT).await;
                }
                self.outside.set(Mood::Working);
            }
        }
        Ok(())
    }

    async fn replace(&mut self, index: usize) {
        let (_, proxy) = std::mem::replace(&mut self.replicas[index], self.scene.replica().await);
        self.reads.collect(&proxy);
    }

    pub async fn leader(&self) -> usize {
        let leads = async |index: usize| self.replicas[index].0.metric("epilogue_leader").await == Some(1.0);
        until("exactly one replica leads", async || match (leads(0).await, leads(1).await) {
            (first, second) if first == second => None,
            (_, second) => Some(usize::from(second)),
        })
        .await
    }
}
