//! HTTP clients, one for each set of trusted certificates.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Certificate, Client};

use crate::cluster::USER_AGENT;
use crate::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Every rotation of a CA file leaves a client behind.
const MAX_CLIENTS: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Trust {
    /// For plain HTTP, which has to work where there is no certificate store.
    Nobody,
    System,
    Pem(String),
}

#[derive(Default)]
pub struct Clients(Mutex<HashMap<Trust, Client>>);

impl Clients {
    pub fn get(&self, trust: Trust) -> Result<Client, String> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&trust) {
            return Ok(client.clone());
        }
        let client = build(&trust)?;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(trust, client.clone());
        Ok(client)
    }
}

fn build(trust: &Trust) -> Result<Client, String> {
    let builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(USER_AGENT);
    let builder = match trust {
        Trust::Nobody => builder.tls_certs_only([]),
        Trust::System => builder,
        Trust::Pem(pem) => {
            let certificates = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
            builder.tls_certs_only(certificates.ok_or("the grant's caFile holds no PEM certificate")?)
        }
    };
    builder.build().map_err(|error| format!("cannot set up TLS: {}", text::with_causes(&error)))
}
