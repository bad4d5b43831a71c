//! What the pool needs of a driver.

use super::reply::{Collector, Failure, Reply};
use super::statement::Statement;
use crate::capability::credentials::Reader;
use crate::capability::tls::Certificates;
use crate::rule::grant::SqlPermit;
use crate::sandbox::CallError;

/// A grant, with its credentials as they are now.
pub struct Login {
    pub permit: SqlPermit,
    pub username: String,
    pub password: Option<String>,
    /// `None` if TLS is disabled.
    pub certificates: Option<Certificates>,
}

impl Login {
    pub async fn read(reader: &mut Reader<'_>, permit: &SqlPermit) -> Result<Self, CallError> {
        let SqlPermit { grant, address, database } = permit;
        reader.note(&format!("{:?} {address} {database:?} {}", grant.driver, grant.read_only));
        Ok(Self {
            permit: permit.clone(),
            username: reader.plain(&grant.username).await?,
            password: match &grant.password {
                Some(password) => Some(reader.secret(password).await?),
                None => None,
            },
            certificates: Certificates::of_socket(reader, grant.tls.as_ref()).await?,
        })
    }
}

#[async_trait::async_trait]
pub trait Connection: Send + 'static {
    async fn run(&mut self, statement: &Statement, collector: Collector<'_>) -> Result<Reply, Failure>;

    /// Begins a transaction that cannot write.
    async fn begin_read_only(&mut self) -> Result<(), Failure>;

    async fn roll_back(&mut self) -> Result<(), Failure>;

    /// Makes the session as it was after the login. False if the connection should not be used again.
    async fn reset(&mut self) -> bool;

    /// Stops the statement that was left running. A server does not notice a closed connection while it works.
    async fn cancel(&mut self) -> Result<(), Failure>;
}

pub fn lost(error: &(dyn std::error::Error + 'static)) -> Failure {
    Failure::Broken(CallError::unavailable(crate::text::with_causes(error)))
}
