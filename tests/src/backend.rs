//! The HTTP server on loopback that plugins call. It answers as it is told, and keeps a record.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::{Request, State};
use axum::response::Response;
use axum::serve::Listener;
use http::HeaderMap;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Gate, until};

#[derive(Debug, Clone)]
pub struct Received {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub at: Instant,
}

impl Received {
    pub(crate) async fn read(request: Request) -> Self {
        let (head, body) = request.into_parts();
        let body = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default().into()).unwrap();
        Self {
            method: head.method.to_string(),
            path: head.uri.to_string(),
            headers: head.headers,
            body,
            at: Instant::now(),
        }
    }

    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        self.body.parse().unwrap()
    }
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    gate: Option<Gate>,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: String::new(), gate: None }
    }

    pub fn body(self, body: impl Into<String>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn behind(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

struct Inner {
    answer: Box<dyn FnMut(&Received) -> Reply + Send>,
    received: Vec<Received>,
    in_flight: usize,
    most_in_flight: usize,
}

#[derive(Clone)]
pub struct Backend {
    pub url: String,
    inner: Arc<Mutex<Inner>>,
}

impl Backend {
    /// It answers 200 until told otherwise.
    pub async fn start() -> Self {
        Self::serve("http", TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    /// Also returns its self-signed certificate as PEM.
    pub async fn start_tls() -> (Self, String) {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], key)
            .unwrap();
        let listener = TlsListener(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config).into());
        (Self::serve("https", listener), issued.cert.pem())
    }

    pub fn serve(scheme: &str, listener: impl Listener<Addr = SocketAddr>) -> Self {
        let inner =
            Inner { answer: Box::new(|_| Reply::status(200)), received: Vec::new(), in_flight: 0, most_in_flight: 0 };
        let backend =
            Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), inner: Arc::new(Mutex::new(inner)) };
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(handle).with_state(backend.clone())).into_future(),
        );
        backend
    }

    pub fn answer(&self, answer: impl FnMut(&Received) -> Reply + Send + 'static) {
        self.inner.lock().unwrap().answer = Box::new(answer);
    }

    pub fn always(&self, reply: Reply) {
        self.answer(move |_| reply.clone());
    }

    /// Gives these replies in order, and then repeats the last.
    pub fn in_turn(&self, replies: impl IntoIterator<Item = Reply>) {
        let mut replies: Vec<_> = replies.into_iter().collect();
        self.answer(move |_| if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() });
    }

    pub fn received(&self) -> Vec<Received> {
        self.inner.lock().unwrap().received.clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.received().iter().map(Received::line).collect()
    }

    /// Waits for at least this many requests, and returns all so far.
    pub async fn requests(&self, count: usize) -> Vec<Received> {
        until(&format!("the backend has {count} requests"), async || {
            Some(self.received()).filter(|all| all.len() >= count)
        })
        .await
    }

    /// Waits until exactly this many callers are waiting for a reply.
    pub async fn in_flight(&self, count: usize) {
        until(&format!("{count} requests are in flight"), async || {
            (self.inner.lock().unwrap().in_flight == count).then_some(())
        })
        .await;
    }

    pub fn most_in_flight(&self) -> usize {
        self.inner.lock().unwrap().most_in_flight
    }
}

/// Dropped also when the caller hangs up.
struct InFlight(Backend);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.inner.lock().unwrap().in_flight -= 1;
    }
}

async fn handle(State(backend): State<Backend>, request: Request) -> Response {
    let received = Received::read(request).await;
    let reply = {
        let mut inner = backend.inner.lock().unwrap();
        inner.in_flight += 1;
        inner.most_in_flight = inner.most_in_flight.max(inner.in_flight);
        inner.received.push(received.clone());
        (inner.answer)(&received)
    };
    let _in_flight = InFlight(backend);
    if let Some(gate) = &reply.gate {
        gate.pass().await;
    }
    let response =
        reply.headers.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, value));
    response.status(reply.status).body(reply.body.into()).unwrap()
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.0.local_addr()
    }
}
