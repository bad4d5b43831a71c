//! PostgreSQL.

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::BytesMut;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::io::InspectReader;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{Connection, Login, lost};
use super::reply::{Collector, Failure, Reply, ServerError, too_large};
use super::statement::Statement;
use crate::capability::tls::Certificates;
use crate::reply_budget::MAX_REPLY_BYTES;
use crate::sandbox::CallError;

type AnyError = Box<dyn Error + Sync + Send>;

struct Postgres {
    client: Client,
    /// Where a cancellation has to go, even if the name has several addresses.
    peer: std::net::SocketAddr,
    host: String,
    tls: MakeRustlsConnect,
    /// The bytes that have come since the last row.
    pending: Arc<AtomicUsize>,
    /// The driver prepares statements of its own to look such types up, and does not expect a reset to remove them.
    has_met_custom_types: bool,
    _reading: DropGuard,
}

pub async fn connect(login: &Login) -> Result<Box<dyn Connection>, Failure> {
    let address = &login.permit.address;
    let mut config = Config::new();
    config
        .user(&login.username)
        .dbname(login.permit.database.as_deref().unwrap_or_default())
        .application_name("epilogue");
    config.ssl_mode(if login.certificates.is_some() { SslMode::Require } else { SslMode::Disable });
    login.password.iter().for_each(|password| _ = config.password(password));
    let unused = Certificates { ca: Some(String::new()), identity: None };
    let tls = MakeRustlsConnect::new(
        login.certificates.as_ref().unwrap_or(&unused).client_config().map_err(Failure::NotRun)?,
    );

    let socket = TcpStream::connect((address.host.as_str(), address.port)).await.map_err(|error| lost(&error))?;
    let peer = socket.set_nodelay(true).and_then(|()| socket.peer_addr()).map_err(|error| lost(&error))?;
    // The driver buffers a row whole, and a row can have a gigabyte.
    let (pending, stop) = (Arc::new(AtomicUsize::new(0)), CancellationToken::new());
    let (counted, stopper) = (pending.clone(), stop.clone());
    let socket = InspectReader::new(socket, move |bytes| {
        if counted.fetch_add(bytes.len(), Relaxed) > 2 * MAX_REPLY_BYTES {
            stopper.cancel();
        }
    });
    let handshake = handshake(&tls, &address.host, &socket);
    let (client, connection) = config.connect_raw(socket, handshake).await.map_err(|error| match failure(error) {
        Failure::Broken(error) if error.message.contains("does not support TLS") => Failure::Broken(CallError::denied(
            "the server does not offer TLS; if that is meant, set tls: {mode: Disable}",
        )),
        other => other,
    })?;
    tokio::spawn(stop.clone().run_until_cancelled_owned(connection));
    let (host, _reading) = (address.host.clone(), stop.drop_guard());
    Ok(Box::new(Postgres { client, peer, host, tls, pending, has_met_custom_types: false, _reading }))
}

fn handshake<S>(tls: &MakeRustlsConnect, host: &str, _: &S) -> <MakeRustlsConnect as MakeTlsConnect<S>>::TlsConnect
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let Ok(handshake) = MakeTlsConnect::<S>::make_tls_connect(&mut tls.clone(), host);
    handshake
}

#[async_trait::async_trait]
impl Connection for Postgres {
    async fn run(&mut self, statement: &Statement, collector: Collector<'_>) -> Result<Reply, Failure> {
        self.pending.store(0, Relaxed);
        let prepared = self.client.prepare(&statement.text).await.map_err(failure)?;
        let mut types = prepared.params().iter().chain(prepared.columns().iter().map(|column| column.type_()));
        self.has_met_custom_types |= types.any(|used| Type::from_oid(used.oid()).is_none());
        statement.check_parameter_count(prepared.params().len()).map_err(Failure::NotRun)?;
        let columns = if statement.count_only { &[] } else { prepared.columns() };
        if let Some(column) = columns.iter().find(|column| !Cell::accepts(column.type_())) {
            let message = format!(
                "column {:?} is of type {}, which has no JSON form here; cast it, as with ::text",
                column.name(),
                column.type_()
            );
            return Err(Failure::NotRun(CallError::invalid(message)));
        }

        let parameters: Vec<_> = statement.parameters.iter().cloned().map(AsText).collect();
        let mut stream = pin!(self.client.query_raw(&prepared, parameters).await.map_err(|error| self.failure(error))?);
        let rows = stream.as_mut().map(|row| {
            let row = row.map_err(|error| self.failure(error));
            self.pending.store(0, Relaxed);
            row
        });
        if !columns.is_empty() {
            let names = columns.iter().map(|column| column.name().to_owned()).collect();
            return collector.rows(names, rows.map(|row| cells(&row?))).await;
        }
        let returned = rows.try_fold(0, async |count, _| Ok(count + 1)).await?;
        Ok(Reply::count(stream.rows_affected().unwrap_or_default().max(returned)))
    }

    async fn begin_read_only(&mut self) -> Result<(), Failure> {
        self.client.batch_execute("BEGIN READ ONLY").await.map_err(failure)
    }

    async fn roll_back(&mut self) -> Result<(), Failure> {
        self.client.batch_execute("ROLLBACK").await.map_err(failure)
    }

    async fn reset(&mut self) -> bool {
        // It fails within a transaction, which closing the connection then rolls back.
        !self.has_met_custom_types && self.client.batch_execute("DISCARD ALL").await.is_ok()
    }

    async fn cancel(&mut self) -> Result<(), Failure> {
        let socket = TcpStream::connect(self.peer).await.map_err(|error| lost(&error))?;
        let handshake = handshake(&self.tls, &self.host, &socket);
        self.client.cancel_token().cancel_query_raw(socket, handshake).await.map_err(failure)
    }
}

impl Postgres {
    fn failure(&self, error: tokio_postgres::Error) -> Failure {
        if self.pending.load(Relaxed) > 2 * MAX_REPLY_BYTES { too_large() } else { failure(error) }
    }
}

fn failure(error: tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else { return lost(&error) };
    let detail = refusal.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    Failure::Server(ServerError::new(refusal.code().code(), format!("{}{detail}", refusal.message())))
}

fn cells(row: &Row) -> Result<Vec<Value>, Failure> {
    let cell = |index| row.try_get::<_, Option<Cell>>(index).map(|cell| cell.map(|cell| cell.0).unwrap_or_default());
    (0..row.len()).map(cell).collect::<Result<_, _>>().map_err(failure)
}

/// The server parses it as whichever type the statement needs.
#[derive(Debug)]
struct AsText(Option<String>);

impl ToSql for AsText {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, AnyError> {
        self.0.to_sql(&Type::TEXT, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

struct Cell(Value);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, AnyError> {
        Ok(Self(match *kind {
            Type::VOID => Value::Null,
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::INT2 => i16::from_sql(kind, raw)?.into(),
            Type::INT4 => i32::from_sql(kind, raw)?.into(),
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::OID => u32::from_sql(kind, raw)?.into(),
            Type::FLOAT4 => f32::from_sql(kind, raw)?.into(),
            Type::FLOAT8 => f64::from_sql(kind, raw)?.into(),
            Type::UUID if raw.len() == 16 => {
                [&raw[..4], &raw[4..6], &raw[6..8], &raw[8..10], &raw[10..]].map(hex::encode).join("-").into()
            }
            _ => <&str>::from_sql(kind, raw)?.into(),
        }))
    }

    fn accepts(kind: &Type) -> bool {
        const OTHERS: [Type; 9] = [
            Type::VOID,
            Type::BOOL,
            Type::INT2,
            Type::INT4,
            Type::INT8,
            Type::OID,
            Type::FLOAT4,
            Type::FLOAT8,
            Type::UUID,
        ];
        OTHERS.contains(kind) || <&str as FromSql>::accepts(kind) || matches!(kind.kind(), Kind::Enum(_))
    }
}
