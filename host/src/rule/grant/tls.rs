//! The certificates of a grant.

use super::credential::{Credential, Source};
use crate::document::Problem;
use crate::rule::spec::{self, TlsMode};

#[derive(Debug, Default)]
pub struct Tls {
    pub ca: Option<Credential>,
    /// The client's certificate and its key.
    pub identity: Option<[Credential; 2]>,
}

impl Tls {
    pub(super) fn build(spec::Tls { ca, cert, key }: spec::Tls) -> Result<Self, Problem> {
        let identity = match (pem(cert, "/tls/cert")?, pem(key, "/tls/key")?) {
            (Some(cert), Some(key)) => Some([cert, key]),
            (None, None) => None,
            _ => return Err(Problem::new("/tls", "needs both cert and key, or neither")),
        };
        Ok(Self { ca: pem(ca, "/tls/ca")?, identity })
    }

    /// `None` if it is disabled.
    pub(super) fn of_socket(spec::SocketTls { mode, ca, cert, key }: spec::SocketTls) -> Result<Option<Self>, Problem> {
        let tls = Self::build(spec::Tls { ca, cert, key })?;
        match mode {
            TlsMode::Verify => Ok(Some(tls)),
            TlsMode::Disable if tls.credentials().next().is_none() => Ok(None),
            TlsMode::Disable => Err(Problem::new("/tls/mode", "is Disable, so the certificates would have no effect")),
        }
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        self.ca.iter().chain(self.identity.iter().flatten())
    }
}

fn pem(credential: Option<spec::Credential>, pointer: &str) -> Result<Option<Credential>, Problem> {
    match Credential::optional(credential, pointer)? {
        Some(Credential { source: Source::Value(text), .. }) if !text.contains("-----BEGIN ") => {
            Err(Problem::new(pointer, "is not PEM text; for a file, write {file: PATH}"))
        }
        credential => Ok(credential),
    }
}
