//! The Kubernetes API in plain JSON.

use std::path::Path;

use anyhow::{Result, ensure};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

pub const CONFIG_MAP: Kind = Kind { api_version: "v1", kind: "ConfigMap", plural: "configmaps", namespaced: true };
pub const SECRET: Kind = Kind { api_version: "v1", kind: "Secret", plural: "secrets", namespaced: true };
pub const POD: Kind = Kind { api_version: "v1", kind: "Pod", plural: "pods", namespaced: true };
pub const SERVICE: Kind = Kind { api_version: "v1", kind: "Service", plural: "services", namespaced: true };
pub const DEPLOYMENT: Kind =
    Kind { api_version: "apps/v1", kind: "Deployment", plural: "deployments", namespaced: true };
pub const CLAIM: Kind =
    Kind { api_version: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims", namespaced: true };
pub const NAMESPACE: Kind = Kind { api_version: "v1", kind: "Namespace", plural: "namespaces", namespaced: false };

#[derive(Clone, Copy)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Kind {
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = if self.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

#[derive(Clone)]
pub struct Api(pub(crate) kube::Client);

impl Api {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let mut config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default())
                .await?;
        config.default_retry = false;
        config.proxy_url = None;
        Ok(Self(config.try_into()?))
    }

    /// Fails unless the status is 2xx.
    pub async fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let (status, reply) = self.send(method, path, body).await?;
        ensure!(status < 300, "{method} {path} answered {status}: {reply}");
        Ok(reply)
    }

    /// `None` on a 404.
    pub async fn get(&self, path: &str) -> Option<Value> {
        let (status, reply) = self.send("GET", path, None).await.unwrap();
        assert!(status == 200 || status == 404, "GET {path} answered {status}: {reply}");
        (status == 200).then_some(reply)
    }

    /// A watch's events.
    pub async fn watch(&self, path: &str) -> Result<impl Stream<Item = Result<Value>>> {
        let lines = self.0.request_stream(http::Request::get(path).body(Vec::new())?).await?.lines();
        Ok(lines.map(|line| Ok(line?.parse()?)))
    }

    /// A PATCH is a JSON patch if it is an array, an apply if it names its kind, and else a merge patch.
    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<(u16, Value)> {
        let content_type = match body.filter(|_| method == "PATCH") {
            Some(patch) if patch.is_array() => "application/json-patch+json",
            Some(patch) if patch["kind"].is_string() => "application/apply-patch+yaml",
            Some(_) => "application/merge-patch+json",
            None => "application/json",
        };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        self.exchange(request.body(Body::from(body.map(Value::to_string).unwrap_or_default().into_bytes()))?).await
    }

    /// Reads in another shape, such as `PartialObjectMetadata`.
    pub async fn get_as(&self, path: &str, shape: &str) -> Result<(u16, Value)> {
        let accept = format!("application/json;as={shape};g=meta.k8s.io;v=v1");
        self.exchange(http::Request::get(path).header("accept", accept).body(Body::empty())?).await
    }

    async fn exchange(&self, request: http::Request<Body>) -> Result<(u16, Value)> {
        let response = self.0.send(request).await?;
        let status = response.status().as_u16();
        let bytes = response.into_body().collect_bytes().await?;
        Ok((status, serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())))
    }
}
