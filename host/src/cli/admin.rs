//! `/healthz` and `/readyz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Readiness {
    started: AtomicBool,
    pub draining: CancellationToken,
}

impl Readiness {
    pub fn set_started(&self) {
        self.started.store(true, Ordering::Relaxed);
    }
}

/// Binds the address, and serves in the background.
pub async fn serve(address: &str, readiness: Arc<Readiness>) -> Result<()> {
    // `:8080` is how other controllers spell every interface.
    let address = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    let listener =
        TcpListener::bind(&address).await.with_context(|| format!("cannot listen on {address}; see --admin-addr"))?;
    tracing::info!(address = %listener.local_addr()?, "serving /healthz and /readyz");
    let routes =
        Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).with_state(readiness);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(readiness): State<Arc<Readiness>>) -> (StatusCode, &'static str) {
    if readiness.draining.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if readiness.started.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    }
}
