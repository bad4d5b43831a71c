//! A bounded pool of connections for each login.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::connection::{Connection, Login};
use super::reply::{Collector, Failure, Reply};
use super::statement::Statement;
use super::{SqlSession, mysql, postgres};
use crate::capability::credentials::{Credentials, Fingerprint, Reader};
use crate::capability::redact::Redactor;
use crate::cluster::Cluster;
use crate::object::Object;
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::{Driver, SqlPermit};
use crate::sandbox::{CallError, ErrorKind};
use crate::text;

const POOL_SIZE: usize = 8;
/// Over all pools, however many tenants there are.
const MOST_IDLE: usize = 32;
/// Short, because an open connection keeps others from dropping its database.
const IDLE_TIME: Duration = Duration::from_secs(3);
/// For each of a login, a reset and a cancellation.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pools {
    seats: Mutex<HashMap<Fingerprint, Weak<Semaphore>>>,
    /// Oldest first.
    idle: Mutex<VecDeque<Idle>>,
    sessions: TaskTracker,
}

struct Idle {
    connection: Box<dyn Connection>,
    key: Fingerprint,
    since: Instant,
}

/// A connection that is out of its pool.
struct Lease {
    connection: Box<dyn Connection>,
    key: Fingerprint,
    _seat: Option<OwnedSemaphorePermit>,
    _tracked: TaskTrackerToken,
}

struct Session {
    pools: Arc<Pools>,
    cluster: Arc<Cluster>,
    permit: SqlPermit,
    redactor: Redactor,
    /// `None` once the connection has broken. A new one would run the rest of a transaction outside it.
    lease: Option<Lease>,
    is_busy: bool,
}

impl Pools {
    pub async fn open(
        self: &Arc<Self>,
        permit: &SqlPermit,
        credentials: &Credentials,
        target: &Object,
    ) -> Result<Box<dyn SqlSession>, CallError> {
        let (started, cluster) = (Instant::now(), &credentials.cluster);
        let mut reader = credentials.reader(target, None);
        let mut lease = self.lease(Login::read(&mut reader, permit).await?, &reader, cluster).await;
        // A Secret that was rotated a moment ago must not stall the cleanup.
        if lease.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied) {
            let refused = std::mem::replace(&mut reader, credentials.reader(target, Some(started))).fingerprint();
            let login = Login::read(&mut reader, permit).await?;
            if reader.fingerprint() != refused {
                lease = self.lease(login, &reader, cluster).await;
            }
        }
        let (pools, cluster, permit) = (self.clone(), cluster.clone(), permit.clone());
        Ok(Box::new(Session { pools, cluster, permit, redactor: reader.redactor, lease: Some(lease?), is_busy: false }))
    }

    /// Ends when every session has ended, and its statement has been cancelled.
    pub async fn settled(&self) {
        self.sessions.close();
        self.sessions.wait().await;
    }

    async fn lease(&self, login: Login, reader: &Reader<'_>, cluster: &Cluster) -> Result<Lease, CallError> {
        let key = reader.fingerprint();
        let _seat = self.seats_of(key).acquire_owned().await.ok();
        let connection = match self.take_idle(key) {
            Some(connection) => connection,
            None => {
                cluster.check_lease()?;
                connect(&login, reader).await?
            }
        };
        Ok(Lease { connection, key, _seat, _tracked: self.sessions.token() })
    }

    fn seats_of(&self, key: Fingerprint) -> Arc<Semaphore> {
        let mut all = self.seats.lock();
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, seats| seats.strong_count() > 0);
            let seats = Arc::new(Semaphore::new(POOL_SIZE));
            all.insert(key, Arc::downgrade(&seats));
            seats
        })
    }

    fn take_idle(&self, key: Fingerprint) -> Option<Box<dyn Connection>> {
        let mut idle = self.idle.lock();
        let newest = idle.iter().rposition(|one| one.key == key)?;
        idle.remove(newest).map(|one| one.connection)
    }

    async fn take_back(self: Arc<Self>, mut lease: Lease) {
        if timeout(TIMEOUT, lease.connection.reset()).await != Ok(true) {
            return;
        }
        {
            let Lease { connection, key, _seat, _tracked } = lease;
            let mut idle = self.idle.lock();
            idle.push_back(Idle { connection, key, since: Instant::now() });
            let surplus = idle.len().saturating_sub(MOST_IDLE);
            idle.drain(..surplus);
        }
        tokio::time::sleep(IDLE_TIME).await;
        self.idle.lock().retain(|one| one.since.elapsed() < IDLE_TIME);
    }
}

async fn connect(login: &Login, reader: &Reader<'_>) -> Result<Box<dyn Connection>, CallError> {
    let SqlPermit { grant, address, .. } = &login.permit;
    let connect = async {
        match grant.driver {
            Driver::Postgres => postgres::connect(login).await,
            Driver::Mysql => mysql::connect(login).await,
        }
    };
    let silence = || Failure::Broken(CallError::unavailable(format!("no answer within {TIMEOUT:?}")));
    timeout(TIMEOUT, connect).await.unwrap_or_else(|_| Err(silence())).map_err(|failure| match failure {
        Failure::Server(error) => {
            let origins = reader.origins([&grant.username].into_iter().chain(&grant.password));
            let said = reader.redactor.clean_message(&error.message);
            let message = format!(
                "connection {}: cannot log in at {address} with {origins}: {said} (SQLSTATE {})",
                grant.name, error.sqlstate
            );
            CallError::new(if error.may_pass { ErrorKind::Unavailable } else { ErrorKind::Denied }, text::line(message))
        }
        Failure::NotRun(error) | Failure::Broken(error) => {
            let said = reader.redactor.clean_text(&error.message);
            CallError {
                message: text::line(format!("connection {}: cannot connect to {address}: {said}", grant.name)),
                ..error
            }
        }
    })
}

#[async_trait::async_trait]
impl SqlSession for Session {
    async fn run(&mut self, statement: &Statement, room: &ReplyRoom) -> Result<Reply, CallError> {
        let name = self.permit.grant.name.clone();
        let named = |error: CallError| CallError {
            message: text::line(format!("connection {name}: {}", error.message)),
            ..error
        };
        let lease =
            self.lease.as_mut().ok_or_else(|| named(CallError::unavailable("it broke earlier in this attempt")))?;
        self.cluster.check_lease()?;
        self.is_busy = true;
        let collector = Collector { room, redactor: &self.redactor };
        let ran = match self.permit.grant.read_only {
            true => run_read_only(&mut *lease.connection, statement, collector).await,
            false => lease.connection.run(statement, collector).await,
        };
        self.is_busy = matches!(ran, Err(Failure::Broken(_)));
        if self.is_busy {
            self.end();
        }
        match ran {
            Ok(reply) => Ok(reply),
            Err(Failure::Server(error)) => Ok(Reply::Error(super::ServerError {
                message: text::line(self.redactor.clean_text(&error.message)),
                ..error
            })),
            Err(Failure::NotRun(error) | Failure::Broken(error)) => Err(named(error)),
        }
    }
}

/// In a transaction of its own, so that no statement can lift the restriction for the next.
async fn run_read_only(
    connection: &mut dyn Connection,
    statement: &Statement,
    collector: Collector<'_>,
) -> Result<Reply, Failure> {
    connection.begin_read_only().await?;
    let ran = connection.run(statement, collector).await;
    if !matches!(ran, Err(Failure::Broken(_))) {
        connection.roll_back().await?;
    }
    ran
}

impl Session {
    fn end(&mut self) {
        let (Some(mut lease), Ok(runtime)) = (self.lease.take(), tokio::runtime::Handle::try_current()) else { return };
        if !self.is_busy {
            runtime.spawn(self.pools.clone().take_back(lease));
            return;
        }
        let address = self.permit.address.to_string();
        runtime.spawn(async move {
            if !matches!(timeout(TIMEOUT, lease.connection.cancel()).await, Ok(Ok(()))) {
                tracing::warn!(address, "cannot cancel a statement, which may run on");
            }
            drop(lease);
        });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}
