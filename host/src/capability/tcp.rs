//! A plugin's TCP connections: checked against the grants, and kept for the length of the attempt.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::credentials::Credentials;
use super::journal::TcpCall;
use super::tls::Certificates;
use super::{Granted, Import};
use crate::cluster::Cluster;
use crate::object::Object;
use crate::rule::grant::{SocketAddress, TcpGrant};
use crate::sandbox::{CallError, TcpAction, TcpRequest};
use crate::text;

const MOST_CONNECTIONS: usize = 8;
const MOST_RECEIVED_BYTES: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An error is the cause alone.
#[async_trait::async_trait]
pub trait Socket: Send {
    async fn send(&mut self, data: &[u8]) -> Result<(), String>;

    /// Cancel-safe.
    async fn receive(&mut self, most: usize) -> Result<Vec<u8>, String>;
}

#[derive(Clone)]
pub(super) struct Peer {
    address: SocketAddress,
    grant: Arc<TcpGrant>,
}

pub(super) type Sockets = tokio::sync::Mutex<HashMap<u32, (Peer, Box<dyn Socket>)>>;

impl Import for TcpRequest {
    type Record = TcpCall;
    type Admitted = (Self, Peer);
    type Reply = Vec<u8>;

    fn record(&self) -> TcpCall {
        TcpCall::new(self)
    }

    async fn admit(self, granted: &Granted) -> Result<Self::Admitted, CallError> {
        let sockets = granted.sockets.lock().await;
        let peer = match &self.action {
            TcpAction::Connect { .. } if sockets.len() >= MOST_CONNECTIONS => {
                return Err(CallError::invalid(format!(
                    "an attempt may have {MOST_CONNECTIONS} TCP connections at once"
                )));
            }
            TcpAction::Connect { address } => {
                let address = SocketAddress::parse(address).map_err(CallError::invalid)?;
                Peer { grant: granted.permits.tcp(&address).map_err(CallError::denied)?.clone(), address }
            }
            // The reply would look like the end of the stream.
            TcpAction::Receive { most: 0, .. } => {
                return Err(CallError::invalid("a receive must ask for at least one byte"));
            }
            _ => sockets.get(&self.connection).ok_or_else(closed)?.0.clone(),
        };
        Ok((self, peer))
    }

    fn note_admitted(record: &mut TcpCall, (_, peer): &Self::Admitted) {
        record.aim_at(&peer.address.to_string());
        record.is_read = peer.grant.read_only;
    }

    async fn send((request, peer): Self::Admitted, granted: &Granted) -> Result<Vec<u8>, CallError> {
        let (mut sockets, address) = (granted.sockets.lock().await, peer.address.clone());
        if let TcpAction::Connect { .. } = request.action {
            let socket = granted.effects.tcp(&address, &peer.grant, granted.caller()).await?;
            sockets.insert(request.connection, (peer, socket));
            return Ok(Vec::new());
        }
        let (_, socket) = sockets.get_mut(&request.connection).ok_or_else(closed)?;
        let done = match request.action {
            TcpAction::Send { data } => socket.send(&data).await.map(|()| Vec::new()),
            TcpAction::Receive { most, timeout: patience } => {
                let (received, patience) =
                    (socket.receive(most.min(MOST_RECEIVED_BYTES)), patience.unwrap_or(Duration::MAX));
                timeout(patience, received).await.unwrap_or_else(|_| Err(format!("nothing came within {patience:?}")))
            }
            TcpAction::Connect { .. } | TcpAction::Close => Ok(Vec::new()),
        };
        done.map_err(|why| CallError::unavailable(text::line(format!("the connection to {address}: {why}"))))
    }

    fn note_reply(record: &mut TcpCall, reply: &Result<Vec<u8>, CallError>) {
        record.reply = reply.clone();
    }
}

fn closed() -> CallError {
    CallError::invalid("the connection has been closed")
}

struct Live<S> {
    stream: S,
    cluster: Arc<Cluster>,
}

pub(super) async fn connect(
    address: &SocketAddress,
    grant: &TcpGrant,
    credentials: &Credentials,
    target: &Object,
) -> Result<Box<dyn Socket>, CallError> {
    let certificates = Certificates::of_socket(&mut credentials.reader(target, None), grant.tls.as_ref()).await?;
    let config = certificates.as_ref().map(Certificates::client_config).transpose()?;
    let cluster = credentials.cluster.clone();
    cluster.check_lease()?;
    // A server that speaks no TLS often just waits for more.
    let hint = if config.is_some() { "; for a server without TLS, set tls: {mode: Disable}" } else { "" };
    let connect = async {
        let stream =
            TcpStream::connect((address.host.as_str(), address.port)).await.map_err(|error| error.to_string())?;
        stream.set_nodelay(true).map_err(|error| error.to_string())?;
        let Some(config) = config else { return Ok(Box::new(Live { stream, cluster }) as Box<dyn Socket>) };
        let name = ServerName::try_from(address.host.clone()).map_err(|error| error.to_string())?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        Ok(Box::new(Live { stream: stream.map_err(|error| format!("TLS failed: {error}{hint}"))?, cluster }))
    };
    let connected = timeout(CONNECT_TIMEOUT, connect).await;
    let connected = connected.unwrap_or_else(|_| Err(format!("no answer within {CONNECT_TIMEOUT:?}{hint}")));
    connected.map_err(|why| CallError::unavailable(text::line(format!("cannot connect to {address}: {why}"))))
}

#[async_trait::async_trait]
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for Live<S> {
    async fn send(&mut self, data: &[u8]) -> Result<(), String> {
        self.cluster.check_lease().map_err(|error| error.to_string())?;
        self.stream.write_all(data).await.map_err(|error| error.to_string())?;
        self.stream.flush().await.map_err(|error| error.to_string())
    }

    async fn receive(&mut self, most: usize) -> Result<Vec<u8>, String> {
        let mut data = vec![0; most];
        let length = self.stream.read(&mut data).await.map_err(|error| error.to_string())?;
        data.truncate(length);
        Ok(data)
    }
}
