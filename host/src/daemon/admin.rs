//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{SetOnce, watch};
use tokio_util::sync::CancellationToken;

use crate::catalog::Catalog;
use crate::metrics::METRICS;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct Readiness {
    started: SetOnce<()>,
    ready: SetOnce<()>,
    /// Why a standby could not take over.
    objection: Mutex<Option<String>>,
    pub draining: CancellationToken,
}

impl Readiness {
    /// The host is at work, or has found another that is.
    pub fn set_started(&self) {
        _ = self.started.set(());
    }

    /// Returns whether that is news.
    pub fn set_objection(&self, why: Option<String>) -> bool {
        std::mem::replace(&mut *self.objection.lock(), why.clone()) != why
    }

    /// Makes the host ready once it has started and has its plugins, and counts the loads.
    pub async fn follow(self: Arc<Self>, mut catalogs: watch::Receiver<Arc<Catalog>>) {
        let mut loads = catalogs.clone();
        let become_ready = async {
            let is_loaded = |catalog: &Arc<Catalog>| !catalog.is_loading();
            _ = catalogs.wait_for(is_loaded).await;
            self.started.wait().await;
            _ = self.ready.set(());
            tracing::info!("ready");
        };
        let count_loads = async {
            loads.mark_changed();
            let mut counted = None;
            while loads.changed().await.is_ok() {
                let catalog = loads.borrow_and_update();
                if counted.replace(catalog.revision) != Some(catalog.revision) {
                    METRICS.reloaded(catalog.faults.len());
                }
            }
        };
        tokio::join!(become_ready, count_loads);
    }
}

/// Binds the address, and serves in the background.
pub async fn serve(address: &str, readiness: Arc<Readiness>) -> Result<()> {
    // `:8080` is how other controllers spell every interface.
    let addresses = match address.starts_with(':') {
        true => vec![format!("[::]{address}"), format!("0.0.0.0{address}")],
        false => vec![address.to_owned()],
    };
    let mut bound = TcpListener::bind(&addresses[0]).await;
    if let (Err(_), Some(fallback)) = (&bound, addresses.get(1)) {
        bound = TcpListener::bind(fallback).await;
    }
    let listener = bound.with_context(|| format!("cannot listen on {address}; see --admin-addr"))?;
    tracing::info!(address = %listener.local_addr()?, "serving /healthz, /readyz and /metrics");
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async || ([(CONTENT_TYPE, OPEN_METRICS)], METRICS.encode())))
        .with_state(readiness);
    crate::task::spawn("admin server", axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(readiness): State<Arc<Readiness>>) -> (StatusCode, String) {
    if readiness.draining.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n".to_owned())
    } else if let Some(why) = readiness.objection.lock().as_ref() {
        (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"))
    } else if readiness.ready.initialized() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n".to_owned())
    }
}
