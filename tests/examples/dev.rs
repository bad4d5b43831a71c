//! `make dev`: the demo's control plane, backend and host, left running until Ctrl-C.

use std::fs;

use anyhow::{Result, bail};
use epilogue_tests::{Backend, Build, ControlPlane, Host, Reply, find};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback...");
    let plane = ControlPlane::start().await?;
    let (rules, outage) = (plane.folder().join("rules"), plane.folder().join("backend-down"));
    let backend = Backend::start().await;
    let switch = outage.clone();
    backend.answer(move |request| {
        let status = if switch.exists() { 503 } else { 204 };
        println!("backend: {} -> {status}", request.line());
        Reply::status(status)
    });
    fs::create_dir(&rules)?;
    fs::write(rules.join("dns-record.yaml"), include_str!("dns-record.yaml").replace("BACKEND", &backend.url))?;

    let (binary, kubectl) = (Build::host(), find("kubectl")?);
    println!(
        "
In another terminal:

  export KUBECONFIG='{kubeconfig}' EPILOGUE_BUNDLED_DIR='{bundled}'
  export PATH='{tools}':'{build}':\"$PATH\"

  kubectl create service clusterip shop --tcp 80
  kubectl label service shop dns=managed
  touch {outage}      # the backend now answers 503
  kubectl delete service shop --wait=false
  kubectl describe service shop
  rm {outage}

Rules and plugins in {rules} reload as you save them;
`epilogue check` validates them. Ctrl-C stops everything and deletes that folder.
",
        kubeconfig = plane.kubeconfig().display(),
        bundled = Build::bundled_dir().display(),
        tools = kubectl.parent().unwrap().display(),
        build = binary.parent().unwrap().display(),
        outage = outage.display(),
        rules = rules.display(),
    );

    let mut host =
        tokio::process::Command::from(Host::run_command(&plane.kubeconfig(), &rules)).kill_on_drop(true).spawn()?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        status = host.wait() => bail!("the host has ended: {}", status?),
    }
    host.kill().await?;
    Ok(())
}
