//! A grant's certificates, as they are now.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::credentials::Reader;
use crate::rule::grant::Tls;
use crate::sandbox::CallError;

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    let mut all = rustls_native_certs::load_native_certs().certs;
    all.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    all
});

/// Each is PEM text that parses.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Certificates {
    pub ca: Option<String>,
    /// The client's certificate and its key.
    pub identity: Option<[String; 2]>,
}

impl Certificates {
    pub async fn read(reader: &mut Reader<'_>, tls: &Tls) -> Result<Self, CallError> {
        let mut read = Self::default();
        let lacks = |reader: &Reader<'_>, credential, what| {
            CallError::unavailable(format!("{} holds no PEM {what}", reader.origins([credential])))
        };
        if let Some(ca) = &tls.ca {
            let pem = Some(reader.plain(ca).await?).filter(|pem| !chain(pem).is_empty());
            read.ca = Some(pem.ok_or_else(|| lacks(reader, ca, "certificate"))?);
        }
        if let Some([cert, key]) = &tls.identity {
            let pems = [reader.plain(cert).await?, reader.plain(key).await?];
            if chain(&pems[0]).is_empty() {
                return Err(lacks(reader, cert, "certificate"));
            }
            PrivateKeyDer::from_pem_slice(pems[1].as_bytes())
                .map_err(|_| lacks(reader, key, "key without a passphrase"))?;
            read.identity = Some(pems);
        }
        Ok(read)
    }

    /// `None` if the grant has disabled TLS.
    pub async fn of_socket(reader: &mut Reader<'_>, tls: Option<&Tls>) -> Result<Option<Self>, CallError> {
        let Some(tls) = tls else { return Ok(None) };
        reader.note("tls");
        Self::read(reader, tls).await.map(Some)
    }

    pub fn roots(&self) -> Vec<CertificateDer<'static>> {
        self.ca.as_deref().map_or_else(|| SYSTEM_ROOTS.clone(), chain)
    }

    pub fn client_config(&self) -> Result<ClientConfig, CallError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots());
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?.with_root_certificates(roots);
        let Some([cert, key]) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| unusable("the key is not PEM"))?;
        builder.with_client_auth_cert(chain(cert), key).map_err(unusable)
    }
}

fn chain(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default()
}

pub fn unusable(cause: impl std::fmt::Display) -> CallError {
    CallError::unavailable(format!("cannot set up TLS: {cause}"))
}
