//! etcd, kube-apiserver and kube-controller-manager on loopback. There is no kubelet.

use std::fs;
use std::net::TcpListener;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde_json::json;

use crate::Api;
use crate::process::{Scratch, Server};

const START_TIME: Duration = Duration::from_secs(120);

pub struct ControlPlane {
    /// Each with its arguments.
    servers: Vec<(&'static str, Vec<String>, Server)>,
    etcd: String,
    scratch: Scratch,
}

impl ControlPlane {
    /// The one that all tests in this process share.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Result<ControlPlane>> = OnceLock::new();
        // On a thread of its own, because the caller is inside some test's runtime.
        let start = || std::thread::spawn(|| tokio::runtime::Runtime::new()?.block_on(Self::start())).join().unwrap();
        SHARED.get_or_init(start).as_ref().unwrap_or_else(|error| panic!("the control plane did not start: {error:#}"))
    }

    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// With more flags for the API server.
    pub async fn start_with(flags: &[(&str, &str)]) -> Result<Self> {
        let mut plane = Self::store_and_serve(flags).await?;
        plane.run(
            "kube-controller-manager",
            &[
                ("kubeconfig", &plane.kubeconfig().display().to_string()),
                ("controllers", "namespace,garbagecollector,pvc-protection,clusterrole-aggregation"),
                ("leader-elect", "false"),
                ("secure-port", "0"),
                ("kube-api-qps", "500"),
                ("kube-api-burst", "500"),
            ],
        )?;
        Ok(plane)
    }

    /// Only etcd and the API server.
    pub async fn without_controllers() -> Result<Self> {
        Self::store_and_serve(&[]).await
    }

    async fn store_and_serve(flags: &[(&str, &str)]) -> Result<Self> {
        let mut plane = Self { servers: Vec::new(), etcd: String::new(), scratch: Scratch::new() };
        let folder = plane.scratch.path.clone();
        let file = |name: &str| folder.join(name).display().to_string();
        let [client_port, peer_port, api_port] = free_ports();
        let (etcd, peer) = (format!("http://127.0.0.1:{client_port}"), format!("http://127.0.0.1:{peer_port}"));

        plane.etcd.clone_from(&etcd);
        let key = rcgen::KeyPair::generate()?;
        fs::write(file("account.key"), key.serialize_pem())?;
        fs::write(file("account.pub"), key.public_key_pem())?;
        let token: String =
            rcgen::KeyPair::generate()?.public_key_raw().iter().map(|byte| format!("{byte:02x}")).collect();
        fs::write(file("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        let cluster = json!({"server": format!("https://127.0.0.1:{api_port}"), "certificate-authority": file("certs/apiserver.crt")});
        write_kubeconfig(&plane.kubeconfig(), &cluster, &json!({"token": token}));

        plane.run(
            "etcd",
            &[
                ("data-dir", &file("etcd")),
                ("quota-backend-bytes", "8000000000"),
                ("listen-client-urls", &etcd),
                ("advertise-client-urls", &etcd),
                ("listen-peer-urls", &peer),
                ("initial-advertise-peer-urls", &peer),
                ("initial-cluster", &format!("default={peer}")),
            ],
        )?;
        plane.run(
            "kube-apiserver",
            &[
                &[
                    ("etcd-servers", etcd.as_str()),
                    ("cert-dir", &file("certs")),
                    ("bind-address", "127.0.0.1"),
                    ("advertise-address", "127.0.0.1"),
                    ("secure-port", &api_port.to_string()),
                    ("etcd-compaction-interval", "0"),
                    ("endpoint-reconciler-type", "none"),
                    ("service-account-key-file", &file("account.pub")),
                    ("service-account-signing-key-file", &file("account.key")),
                    ("service-account-issuer", "https://kubernetes.default.svc"),
                    ("token-auth-file", &file("tokens.csv")),
                    ("authorization-mode", "RBAC"),
                    ("service-cluster-ip-range", "10.0.0.0/24"),
                    ("disable-admission-plugins", "ServiceAccount"),
                    ("feature-gates", "MutatingAdmissionPolicy=true"),
                    ("runtime-config", "admissionregistration.k8s.io/v1beta1=true"),
                ],
                flags,
            ]
            .concat(),
        )?;
        plane.wait_until_ready().await?;
        Ok(plane)
    }

    /// With full rights.
    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch.path.join("kubeconfig")
    }

    /// A place for files that should go when the control plane does.
    pub fn folder(&self) -> &Path {
        &self.scratch.path
    }

    pub async fn api(&self) -> Api {
        Api::connect(&self.kubeconfig()).await.unwrap()
    }

    /// Kills the API server and starts it again, with any further arguments.
    pub async fn restart_api_server(&mut self, more: &[&str]) -> Result<()> {
        self.restart_api_server_after(async { Ok(()) }, more).await
    }

    /// `outage` runs while it is down.
    pub async fn restart_api_server_after(
        &mut self,
        outage: impl Future<Output = Result<()>>,
        more: &[&str],
    ) -> Result<()> {
        let index =
            self.servers.iter().position(|(program, ..)| *program == "kube-apiserver").context("no API server")?;
        let (program, mut arguments, server) = self.servers.remove(index);
        drop(server);
        outage.await?;
        arguments.extend(more.iter().map(ToString::to_string));
        let server = Server::start(&find(program)?, &arguments, &self.log(program));
        self.servers.push((program, arguments, server));
        self.wait_until_ready().await
    }

    /// Copies etcd's data, runs `meanwhile`, and puts the copy back while the API server is down.
    pub async fn restore_etcd_after(&mut self, meanwhile: impl Future<Output = ()>) -> Result<()> {
        let (data, backup) = (self.scratch.path.join("etcd"), self.scratch.path.join("etcd-backup"));
        let index = self.servers.iter().position(|(program, ..)| *program == "etcd").context("no etcd")?;
        let (program, arguments, server) = self.servers.remove(index);
        let (path, log) = (find(program)?, self.log(program));
        server.signal(Signal::STOP)?;
        ensure!(std::process::Command::new("cp").arg("-a").args([&data, &backup]).status()?.success(), "cannot copy");
        server.signal(Signal::CONT)?;
        meanwhile.await;
        let mut restored = None;
        let restore = async {
            drop(server);
            fs::remove_dir_all(&data)?;
            fs::rename(&backup, &data)?;
            restored = Some(Server::start(&path, &arguments, &log));
            Ok(())
        };
        self.restart_api_server_after(restore, &[]).await?;
        self.servers.extend(restored.map(|server| (program, arguments, server)));
        Ok(())
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().map(|(.., server)| server)
    }

    /// etcd's own JSON API, which answers while the API server is down.
    pub async fn etcd(&self) -> Api {
        let kubeconfig = self.scratch.path.join("etcd.kubeconfig");
        write_kubeconfig(&kubeconfig, &json!({"server": self.etcd}), &json!({}));
        Api::connect(&kubeconfig).await.unwrap()
    }

    fn run(&mut self, program: &'static str, flags: &[(&str, &str)]) -> Result<()> {
        let arguments: Vec<_> = flags.iter().map(|(name, value)| format!("--{name}={value}")).collect();
        let server = Server::start(&find(program)?, &arguments, &self.log(program));
        self.servers.push((program, arguments, server));
        Ok(())
    }

    fn log(&self, program: &str) -> PathBuf {
        self.scratch.path.join(format!("{program}.log"))
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let started = Instant::now();
        loop {
            if let Ok(api) = Api::connect(&self.kubeconfig()).await
                && api.call("GET", "/readyz", None).await.is_ok()
                && api.call("GET", "/api/v1/namespaces/default", None).await.is_ok()
            {
                return Ok(());
            }
            let dead = self.servers.iter().find(|(.., server)| !server.is_running()).map(|(program, ..)| *program);
            if dead.is_some() || started.elapsed() > START_TIME {
                let program = dead.unwrap_or("kube-apiserver");
                let log = fs::read_to_string(self.log(program))?;
                bail!(
                    "{program} is not serving. Its log ends:\n{}",
                    &log[log.floor_char_boundary(log.len().saturating_sub(2000))..]
                );
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

pub(crate) fn write_kubeconfig(path: &Path, cluster: &serde_json::Value, user: &serde_json::Value) {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "local", "user": user}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        "current-context": "local",
    });
    fs::write(path, config.to_string()).unwrap();
}

pub fn find(program: &str) -> Result<PathBuf> {
    let folders = ["KUBEBUILDER_ASSETS", "PATH"].map(|name| std::env::var_os(name).unwrap_or_default());
    let found =
        folders.iter().flat_map(std::env::split_paths).map(|folder| folder.join(program)).find(|path| path.is_file());
    found.with_context(|| format!("{program} is in neither KUBEBUILDER_ASSETS nor PATH. A real control plane is needed; `make test` installs one"))
}

/// They are below the range that the system assigns from, so nothing takes one while its server is being prepared.
pub fn free_ports<const N: usize>() -> [u16; N] {
    const PORTS: Range<u16> = 10_000..32_000;
    static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| fastrand::usize(..PORTS.len()).into());
    let candidates =
        std::iter::repeat_with(|| PORTS.start + (NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len()) as u16);
    let mut free = candidates.take(PORTS.len()).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
    [(); N].map(|()| free.next().expect("no port is free"))
}
