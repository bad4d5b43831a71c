//! One run of one flow: an installation of its own, whose host is started again when it is killed.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use epilogue_tests::audit::{Evidence, Findings, History, Outside, Terms, audit};
use epilogue_tests::{ControlPlane, Host, Proxy, Scene, until};
use futures::FutureExt;
use serde_json::json;
use tokio::time::sleep;

use crate::flows::Flow;
use crate::point::Point;
use crate::sabotage::Defect;
use crate::trap::Trap;
use crate::write::{Writer, is_heartbeat};

/// With no write for this long, the host is taken to have finished.
const QUIET: Duration = Duration::from_secs(1);
/// How long to wait for a write that has not come by the end of the flow. A heartbeat comes every 10 s.
const OVERTIME: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_millis(50);

pub struct Run {
    pub scene: Scene,
    pub outside: Outside,
    pub terms: RefCell<Terms>,
    /// How many hosts have started.
    pub starts: Cell<usize>,
    trap: Trap,
    host: RefCell<Option<Host>>,
    /// Of the commands, and of the hosts that have ended.
    log: RefCell<Vec<String>>,
}

pub struct Outcome {
    pub writes: Vec<String>,
    pub has_struck: bool,
    /// Why the flow did not come to its end.
    pub failure: Option<String>,
    pub findings: Findings,
    pub log: Vec<String>,
}

impl Outcome {
    pub fn complaints(&self) -> Vec<String> {
        let failure = self.failure.iter().map(|why| format!("the flow did not finish: {why}"));
        self.findings.complaints().chain(failure).collect()
    }
}

/// What all runs share.
pub struct Stage {
    // First, so that it has ended when etcd goes.
    history: History,
    plane: ControlPlane,
}

impl Stage {
    pub async fn start() -> Result<Self> {
        let (plane, history) = History::start().await?;
        let scene = Scene::on(&plane).await;
        // This host compiles the plugin for all the others, which would write other things while they waited for it.
        scene.write_rule("main", json!({}));
        tokio::join!(scene.install_crds(), scene.start());
        Ok(Self { history, plane })
    }

    /// With no `aim`, it records the flow.
    pub async fn run(&self, flow: Flow, aim: Option<&Point>, defect: Option<Defect>) -> Result<Outcome> {
        let run = Run::new(&self.plane, aim.cloned()).await;
        let play = async {
            flow.play(&run).await;
            run.linger(aim.is_some(), aim.is_none() && defect.is_none()).await;
            flow.conclude(&run).await;
        };
        let played = tokio::select! {
            played = AssertUnwindSafe(play).catch_unwind() => played,
            never = run.supervise(defect) => match never {},
        };
        run.stop_host();
        let Run { scene, outside, terms, trap, log, .. } = run;
        let findings = audit(Evidence {
            past: &self.history.of(&scene.namespace).await?,
            terms: &terms.into_inner(),
            calls: &outside.calls(&scene.namespace),
            lines: &scene.audit_lines(),
            quiet: &[],
        });
        let failure = played.err().map(|panic| panic.downcast_ref::<String>().cloned().unwrap_or_default());
        let state = trap.state();
        let (writes, has_struck) = (state.writes.clone(), state.struck.is_some());
        Ok(Outcome { writes, has_struck, failure, findings, log: log.into_inner() })
    }
}

impl Run {
    async fn new(plane: &ControlPlane, aim: Option<Point>) -> Self {
        let mut scene = Scene::on(plane).await.with_audit_log();
        scene.host_flags = vec![format!("--instance={}", scene.namespace), "--cluster-rules".to_owned()];
        let trap = Trap::new(&scene.namespace, aim);
        trap.set_in(&scene.proxy, Writer::Host);
        trap.set_in(&Proxy::start(scene.api.clone(), &scene.command_kubeconfig()).await, Writer::Command);
        let outside = Outside::start(plane.etcd().await).await;
        let (terms, starts, host, log) = Default::default();
        Self { scene, outside, terms, starts, trap, host, log }
    }

    pub fn start_host(&self) {
        let mut trap = self.trap.state();
        let host = Host::spawn(&mut self.scene.host_command());
        (trap.host, trap.last_write) = (Some(host.id()), Instant::now());
        self.host.replace(Some(host));
        self.starts.set(self.starts.get() + 1);
    }

    fn stop_host(&self) {
        self.trap.state().host = None;
        self.log.borrow_mut().extend(self.host.take().into_iter().flat_map(|host| host.lines("")));
    }

    /// Waits for the fault, and does what a kubelet would.
    async fn supervise(&self, defect: Option<Defect>) -> Infallible {
        while self.trap.state().struck.is_none() {
            sleep(POLL).await;
        }
        let is_killed = self.trap.state().host.is_none();
        if is_killed {
            self.stop_host();
            self.log.borrow_mut().push("(the host was killed here)".to_owned());
        }
        if let Some(defect) = defect {
            defect.show(self).await;
        }
        if is_killed {
            self.start_host();
        }
        std::future::pending().await
    }

    /// Gives late writes the time to come. A recording goes on until the next heartbeat.
    async fn linger(&self, is_aimed: bool, is_recording: bool) {
        let (since, seen) = (Instant::now(), self.trap.state().writes.len());
        let is_waiting = || {
            let trap = self.trap.state();
            (is_aimed && trap.struck.is_none())
                || (is_recording && !trap.writes[seen..].iter().any(|name| is_heartbeat(name)))
        };
        while is_waiting() && since.elapsed() < OVERTIME {
            sleep(POLL).await;
        }
        self.trap.state().aim = None;
        self.settle().await;
    }

    pub async fn ready(&self) {
        self.quiet_for(Duration::ZERO).await;
    }

    /// Waits until a host is ready, and has stopped writing.
    pub async fn settle(&self) {
        self.quiet_for(QUIET).await;
    }

    async fn quiet_for(&self, time: Duration) {
        // From the log, since a host may be killed in the middle of a probe.
        let is_ready = |host: &Host| host.lines("ready").iter().any(|line| line.ends_with("ready"));
        until("the host is ready and quiet", async || {
            let trap = self.trap.state();
            let is_up = trap.host.is_some() && self.host.borrow().as_ref().is_some_and(is_ready);
            (is_up && trap.last_write.elapsed() >= time).then_some(())
        })
        .await;
    }

    /// Runs a command again until it succeeds, as a person would.
    pub async fn insist(&self, arguments: &str) {
        let mut command = self.scene.command(&format!("{arguments} --instance NS"));
        command.env("EPILOGUE_AUDIT_LOG", self.scene.audit_log.as_ref().unwrap());
        let mut command = tokio::process::Command::from(command);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        until(&format!("`epilogue {arguments}` succeeds"), async || {
            let child = {
                let mut trap = self.trap.state();
                let child = command.spawn().unwrap();
                trap.command = child.id();
                child
            };
            let output = child.wait_with_output().await.unwrap();
            self.trap.state().command = None;
            if !output.status.success() {
                let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                self.log.borrow_mut().push(format!("`epilogue {arguments}` ended with {}: {said}", output.status));
                sleep(QUIET / 2).await;
            }
            output.status.success().then_some(())
        })
        .await;
    }
}
