//! MySQL and MariaDB.

use std::time::Duration;

use futures::{TryStreamExt, stream};
use mysql_async::QueryResult;
use mysql_async::prelude::Protocol;
use mysql_async::prelude::Queryable;
use mysql_async::{ChangeUserOpts, ClientIdentity, Conn, DriverError, Error, OptsBuilder, Params, SslOpts};
use serde_json::Value;

use super::connection::{Connection, Login, lost};
use super::reply::{Collector, Failure, Reply, ServerError, too_large};
use super::statement::Statement;
use crate::capability::tls::Certificates;
use crate::reply_budget::MAX_REPLY_BYTES;
use crate::sandbox::CallError;

/// Errors that may pass, though their SQLSTATE does not say so: limits on connections and resources, and time-outs.
const PASSING: [u16; 7] = [1040, 1203, 1205, 1226, 1290, 1969, 3024];

const CANNOT_BE_PREPARED: u16 = 1295;

struct Mysql(Conn);

pub async fn connect(login: &Login) -> Result<Box<dyn Connection>, Failure> {
    let address = &login.permit.address;
    let options = OptsBuilder::default()
        .ip_or_hostname(&address.host)
        .tcp_port(address.port)
        // It would otherwise leave the granted address for a socket that the server names.
        .prefer_socket(false)
        .tcp_keepalive(Some(Duration::from_secs(30)))
        .max_allowed_packet(Some(2 * MAX_REPLY_BYTES))
        // Otherwise the server's default could have a statement rolled back after the plugin said done.
        .setup(vec!["SET autocommit = 1"])
        .db_name(login.permit.database.as_ref())
        .user(Some(&login.username))
        .pass(login.password.as_ref())
        .ssl_opts(login.certificates.as_ref().map(tls))
        // Managed servers ask for a token in this way.
        .enable_cleartext_plugin(login.certificates.is_some());
    Ok(Box::new(Mysql(Conn::new(options).await.map_err(failure)?)))
}

fn tls(certificates: &Certificates) -> SslOpts {
    let identity = certificates
        .identity
        .clone()
        .map(|[cert, key]| ClientIdentity::new(cert.into_bytes().into(), key.into_bytes().into()));
    SslOpts::default()
        .with_disable_built_in_roots(true)
        .with_root_certs(certificates.roots().iter().map(|root| root.to_vec().into()).collect())
        .with_client_identity(identity)
}

#[async_trait::async_trait]
impl Connection for Mysql {
    async fn run(&mut self, statement: &Statement, collector: Collector<'_>) -> Result<Reply, Failure> {
        // Prepared first, since the text protocol would run several statements.
        let prepared = match self.0.prep(statement.text.as_str()).await {
            // As for BEGIN or DROP EVENT. The server has parsed the text as one statement by now.
            Err(Error::Server(refusal)) if refusal.code == CANNOT_BE_PREPARED && statement.parameters.is_empty() => {
                let result = self.0.query_iter(statement.text.as_str()).await.map_err(failure)?;
                return reply(result, statement, collector).await;
            }
            prepared => prepared.map_err(failure)?,
        };
        statement.check_parameter_count(prepared.num_params().into()).map_err(Failure::NotRun)?;
        let values: Vec<_> = statement.parameters.iter().cloned().map(mysql_async::Value::from).collect();
        let parameters = if values.is_empty() { Params::Empty } else { Params::Positional(values) };
        let result = self.0.exec_iter(&prepared, parameters).await.map_err(failure)?;
        reply(result, statement, collector).await
    }

    async fn begin_read_only(&mut self) -> Result<(), Failure> {
        // The session too, since DDL commits the transaction before it runs.
        self.0.query_drop("SET SESSION TRANSACTION READ ONLY").await.map_err(failure)?;
        self.0.query_drop("START TRANSACTION READ ONLY").await.map_err(failure)
    }

    async fn roll_back(&mut self) -> Result<(), Failure> {
        self.0.query_drop("ROLLBACK").await.map_err(failure)
    }

    async fn reset(&mut self) -> bool {
        // A plain reset would keep the current database.
        self.0.change_user(ChangeUserOpts::default()).await.is_ok()
    }

    async fn cancel(&mut self) -> Result<(), Failure> {
        let (id, options) = (self.0.id(), self.0.opts().clone());
        let mut other = Conn::new(options).await.map_err(failure)?;
        other.query_drop(format!("KILL QUERY {id}")).await.map_err(failure)?;
        other.disconnect().await.map_err(failure)
    }
}

async fn reply<P: Protocol>(
    mut result: QueryResult<'_, 'static, P>,
    statement: &Statement,
    collector: Collector<'_>,
) -> Result<Reply, Failure> {
    let columns: Vec<_> = result.columns_ref().iter().map(|column| column.name_str().into_owned()).collect();
    let changed = if columns.is_empty() { result.affected_rows() } else { 0 };
    let rows = stream::try_unfold(&mut result, async |result| {
        Ok(result.next().await.map_err(failure)?.map(|row| (row, result)))
    });
    let reply = if statement.count_only || columns.is_empty() {
        Reply::count(rows.try_fold(changed, async |count, _| Ok(count + 1)).await?)
    } else {
        collector.rows(columns, rows.map_ok(|row| row.unwrap().into_iter().map(cell).collect())).await?
    };
    // A procedure can give further results, and fail after its first.
    result.drop_result().await.map_err(failure)?;
    Ok(reply)
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Server(refusal) => {
            let error = ServerError::new(&refusal.state, format!("error {}: {}", refusal.code, refusal.message));
            Failure::Server(ServerError { may_pass: error.may_pass || PASSING.contains(&refusal.code), ..error })
        }
        Error::Driver(DriverError::NoClientSslFlagFromServer) => Failure::Broken(CallError::denied(
            "the server does not offer TLS; if that is meant, set tls: {mode: Disable}",
        )),
        other
            if other.to_string().contains("larger than max_allowed_packet")
                || other.to_string().contains("acket too large") =>
        {
            too_large()
        }
        other => lost(&other),
    }
}

fn cell(value: mysql_async::Value) -> Value {
    use mysql_async::Value as Sql;
    match value {
        Sql::NULL => Value::Null,
        Sql::Int(number) => number.into(),
        Sql::UInt(number) => number.into(),
        Sql::Float(number) => number.into(),
        Sql::Double(number) => number.into(),
        Sql::Bytes(bytes) => String::from_utf8_lossy(&bytes).into(),
        Sql::Date(..) | Sql::Time(..) => value.as_sql(true).trim_matches('\'').into(),
    }
}
