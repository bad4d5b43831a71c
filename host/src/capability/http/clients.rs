//! HTTP clients, one for each tenant and set of certificates, so that no connection is shared between those.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Certificate, Client, Identity};
use url::Url;

use crate::capability::tls::{Certificates, unusable};
use crate::cluster::USER_AGENT;
use crate::sandbox::CallError;
use crate::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Every tenant, and every rotation of a certificate, leaves a client behind.
const MAX_CLIENTS: usize = 64;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    pub tenant: Option<String>,
    pub certificates: Certificates,
    /// Trust the system's authorities beside the grant's.
    pub trusts_both: bool,
    pub avoids_proxies: bool,
}

/// By profile, and whether the URL is `https`.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<(Profile, bool), Client>>);

impl Clients {
    pub fn get(&self, profile: &Profile, url: &Url) -> Result<Client, CallError> {
        let key = (profile.clone(), url.scheme() == "https");
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let client = build(profile, key.1).map_err(|error| unusable(text::with_causes(&error)))?;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(key, client.clone());
        Ok(client)
    }
}

fn build(profile: &Profile, is_https: bool) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(USER_AGENT);
    if profile.avoids_proxies {
        builder = builder.no_proxy();
    }
    if let Some([cert, key]) = &profile.certificates.identity {
        builder = builder.identity(Identity::from_pem(format!("{cert}\n{key}").as_bytes())?);
    }
    let ca = profile.certificates.ca.as_ref().map(|pem| Certificate::from_pem_bundle(pem.as_bytes())).transpose()?;
    match ca {
        // Plain HTTP has to work where there is no certificate store.
        _ if !is_https => builder.tls_certs_only([]),
        Some(ca) if profile.trusts_both => builder.tls_certs_merge(ca),
        Some(ca) => builder.tls_certs_only(ca),
        None => builder,
    }
    .build()
}
