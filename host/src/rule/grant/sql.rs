//! One entry of `allow.sql`.

use std::sync::Arc;

use super::credential::Credential;
use super::socket_address::{AddressTemplate, SocketAddress};
use super::tls::Tls;
use crate::document::Problem;
use crate::rule::cel::{Scope, Template};
use crate::rule::names;
use crate::rule::spec::{self, Driver};
use crate::text;

#[derive(Debug)]
pub struct SqlGrant {
    pub name: String,
    pub driver: Driver,
    address: AddressTemplate,
    database: Option<Template>,
    pub username: Credential,
    pub password: Option<Credential>,
    pub read_only: bool,
    /// `None` if it is disabled.
    pub tls: Option<Tls>,
}

/// A grant, for one target.
#[derive(Clone)]
pub struct SqlPermit {
    pub grant: Arc<SqlGrant>,
    pub address: SocketAddress,
    pub database: Option<String>,
}

impl SqlGrant {
    pub(super) fn build(grant: spec::SqlGrant) -> Result<Self, Problem> {
        if !names::is_name(&grant.name) {
            return Err(Problem::new("/name", "use at most 63 letters, digits, '-', '_' and '.'"));
        }
        let (address, sample) =
            AddressTemplate::parse(&grant.address, Some(grant.driver.port())).map_err(Problem::at("/address"))?;
        if sample.has_wildcard() {
            return Err(Problem::new("/address", "names one server, so * does not work; a template does"));
        }
        let database = grant.database.as_deref().map(Template::parse).transpose().map_err(Problem::at("/database"))?;
        match &database {
            Some(name) => grant.driver.check_identifier(&name.sample("a")).map_err(Problem::at("/database"))?,
            None if grant.driver == Driver::Postgres => {
                return Err(Problem::new("/database", "is required; to drop databases, connect to postgres"));
            }
            None => {}
        }
        Ok(Self {
            name: grant.name,
            driver: grant.driver,
            address,
            database,
            username: Credential::build(grant.username, "/username")?,
            password: Credential::optional(grant.password, "/password")?,
            read_only: grant.read_only,
            tls: Tls::of_socket(grant.tls)?,
        })
    }

    pub(super) fn expand(self: &Arc<Self>, scope: &Scope<'_>) -> Result<SqlPermit, Problem> {
        let name = |template: &Template| {
            template.expand_text(scope).and_then(|name| self.driver.check_identifier(&name).map(|()| name))
        };
        Ok(SqlPermit {
            grant: self.clone(),
            address: self.address.expand(scope).map_err(Problem::at("/address"))?,
            database: self.database.as_ref().map(name).transpose().map_err(Problem::at("/database"))?,
        })
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let Self { username, password, tls, name: _, driver: _, address: _, database: _, read_only: _ } = self;
        [username].into_iter().chain(password).chain(tls.iter().flat_map(Tls::credentials))
    }
}

impl Driver {
    fn port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
        }
    }

    /// Refuses a name that the server would take for another.
    pub fn check_identifier(self, name: &str) -> Result<(), String> {
        const POSTGRES_BYTES: usize = 63;
        let shown = text::printable(name, 200);
        if name.is_empty() || name.contains('\0') {
            Err(format!("{shown:?} is not a name: it is empty, or has a NUL in it"))
        } else if self == Self::Postgres && name.len() > POSTGRES_BYTES {
            Err(format!(
                "{shown:?} has {} bytes; PostgreSQL would cut it to {POSTGRES_BYTES}, which could name something else",
                name.len()
            ))
        } else if self == Self::Mysql && name.ends_with(' ') {
            Err(format!("{name:?} ends in a space, which MySQL ignores when it compares some names"))
        } else {
            Ok(())
        }
    }
}
