//! One entry of `allow.tcp`.

use super::credential::Credential;
use super::socket_address::{AddressTemplate, SocketAddress};
use super::tls::Tls;
use crate::document::Problem;
use crate::rule::cel::Scope;
use crate::rule::spec;

#[derive(Debug)]
pub struct TcpGrant {
    address: AddressTemplate,
    pub read_only: bool,
    /// `None` if it is disabled.
    pub tls: Option<Tls>,
}

impl TcpGrant {
    pub(super) fn build(grant: spec::TcpGrant) -> Result<Self, Problem> {
        let (address, _) = AddressTemplate::parse(&grant.address, None).map_err(Problem::at("/address"))?;
        Ok(Self { address, read_only: grant.read_only, tls: Tls::of_socket(grant.tls)? })
    }

    pub(super) fn address(&self, scope: &Scope<'_>) -> Result<SocketAddress, Problem> {
        self.address.expand(scope).map_err(Problem::at("/address"))
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let Self { tls, address: _, read_only: _ } = self;
        tls.iter().flat_map(Tls::credentials)
    }
}
