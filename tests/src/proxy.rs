//! Stands between the host and the API server, to count its requests and to disturb them.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use axum::serve::ListenerExt;
use futures::future::OptionFuture;
use futures::{FutureExt, Stream, StreamExt};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::control_plane::write_kubeconfig;
use crate::{Api, Gate, Received, until};

pub enum Fault {
    /// Answers with this status, in the API server's place.
    Refuse(u16),
    /// Ends a watch as the API server does when its history has been compacted.
    Expire,
    /// Forwards the request once the gate opens.
    Delay(Gate),
    /// Forwards the request, and answers 502 whatever became of it.
    LoseReply,
    /// Forwards this body in place of the request's own.
    Rewrite(String),
}

type Injector = Box<dyn FnMut(&Received) -> Option<Fault> + Send>;

#[derive(Clone, Copy)]
enum Interruption {
    Sever,
    Mute,
}

#[derive(Clone)]
pub struct Proxy {
    api: Api,
    received: Arc<Mutex<Vec<Received>>>,
    injector: Arc<Mutex<Injector>>,
    /// Each change ends the watches that are open.
    interruption: watch::Sender<Interruption>,
    lag: Arc<Mutex<Duration>>,
    /// Lists leave out the objects of scenes other than the one with this namespace.
    scene: Arc<OnceLock<String>>,
}

impl Proxy {
    /// Writes a kubeconfig that leads through the proxy.
    pub async fn start(api: Api, kubeconfig: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        write_kubeconfig(
            kubeconfig,
            &json!({"server": format!("http://{}", listener.local_addr().unwrap())}),
            &json!({}),
        );
        let proxy = Self {
            api,
            received: Arc::default(),
            injector: Arc::new(Mutex::new(Box::new(|_| None))),
            interruption: watch::Sender::new(Interruption::Sever),
            lag: Arc::default(),
            scene: Arc::default(),
        };
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(forward).with_state(proxy.clone())).into_future(),
        );
        proxy
    }

    pub fn hide_other_scenes(&self, namespace: &str) {
        self.scene.get_or_init(|| namespace.to_owned());
    }

    pub fn inject(&self, injector: impl FnMut(&Received) -> Option<Fault> + Send + 'static) {
        *self.injector.lock().unwrap() = Box::new(injector);
    }

    pub fn heal(&self) {
        self.inject(|_| None);
    }

    /// Ends the open watches.
    pub fn sever(&self) {
        self.interruption.send_replace(Interruption::Sever);
    }

    /// The open watches deliver nothing more, and never end.
    pub fn mute(&self) {
        self.interruption.send_replace(Interruption::Mute);
    }

    /// From now on, each event of a watch comes this much later.
    pub fn lag(&self, lag: Duration) {
        *self.lag.lock().unwrap() = lag;
    }

    pub fn clear(&self) {
        self.received.lock().unwrap().clear();
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The methods of the requests whose path, less its query, ends like this.
    pub fn methods(&self, path_end: &str) -> Vec<String> {
        let is_wanted = |request: &Received| request.path.split('?').next().unwrap().ends_with(path_end);
        self.received().into_iter().filter(is_wanted).map(|request| request.method).collect()
    }

    /// Waits for this many requests with this method on such a path.
    pub async fn saw(&self, count: usize, method: &str, path_end: &str) {
        let seen = || self.methods(path_end).iter().filter(|seen| *seen == method).count();
        until(&format!("the host has sent {count} {method} {path_end}"), async || (seen() >= count).then_some(()))
            .await;
    }
}

async fn forward(State(proxy): State<Proxy>, request: Request) -> Response {
    let received = Received::read(request).await;
    let fault = (proxy.injector.lock().unwrap())(&received);
    // The host checks its permissions in the background, whatever else it does.
    if !received.path.contains("/selfsubjectaccessreviews") {
        proxy.received.lock().unwrap().push(received.clone());
    }
    match &fault {
        Some(Fault::Refuse(code)) => return refusal(*code),
        Some(Fault::Expire) => {
            let event = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "metadata": {}}});
            return Response::new(format!("{event}\n").into());
        }
        Some(Fault::Delay(gate)) => gate.pass().await,
        Some(Fault::LoseReply | Fault::Rewrite(_)) | None => {}
    }
    let request = http::Request::builder()
        .method(received.method.as_str())
        .uri(&received.path)
        .header("accept", received.header("accept"))
        .header("content-type", received.header("content-type"));
    let body = if let Some(Fault::Rewrite(body)) = &fault { body.clone() } else { received.body };
    let mut interruptions = proxy.interruption.subscribe();
    let interrupted =
        async move { interruptions.changed().await.is_ok() && matches!(*interruptions.borrow(), Interruption::Mute) };
    match proxy.api.0.send(request.body(body.into_bytes().into()).unwrap()).await {
        Ok(response) if received.path.contains("watch=true") => response.map(|body| {
            let interrupted = interrupted.shared();
            let chunks = lagging(Body::new(body), proxy.lag.clone()).take_until(interrupted.clone());
            let silence = async move {
                if interrupted.now_or_never() == Some(true) {
                    std::future::pending::<()>().await;
                }
                futures::stream::empty()
            };
            Body::from_stream(chunks.chain(silence.flatten_stream()))
        }),
        Ok(response) if let Some(own) = proxy.scene.get().filter(|_| received.path.contains("limit=")) => {
            let status = response.status();
            let page = only_of_scene(&response.into_body().collect_bytes().await.unwrap_or_default(), own);
            Response::builder().status(status).body(page.into()).unwrap()
        }
        Ok(response) if !matches!(fault, Some(Fault::LoseReply)) => response.map(Body::new),
        _ => refusal(502),
    }
}

fn lagging(body: Body, lag: Arc<Mutex<Duration>>) -> impl Stream<Item = Result<Bytes, axum::Error>> {
    let delayed = body.into_data_stream().map(move |chunk| {
        let lag = Some(*lag.lock().unwrap()).filter(|lag| !lag.is_zero());
        OptionFuture::from(lag.map(tokio::time::sleep)).map(|_| chunk)
    });
    delayed.buffered(1024)
}

fn only_of_scene(page: &[u8], own: &str) -> Vec<u8> {
    let Ok(mut json) = serde_json::from_slice::<serde_json::Value>(page) else { return page.to_vec() };
    let is_shown = |item: &serde_json::Value| {
        let namespace = item["metadata"]["namespace"].as_str().unwrap_or_default();
        !namespace.starts_with("scene-") || format!("{namespace}-").starts_with(&format!("{own}-"))
    };
    json.get_mut("items").and_then(|items| items.as_array_mut()).into_iter().for_each(|items| items.retain(is_shown));
    json.to_string().into_bytes()
}

fn refusal(code: u16) -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "refused by the test's proxy"});
    Response::builder().status(code).body(status.to_string().into()).unwrap()
}
