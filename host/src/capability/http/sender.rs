//! Sends a request with its grant's credentials and trusted certificates.

use std::time::Instant;

use http::StatusCode;
use url::Url;

use super::clients::{Clients, Trust};
use super::injection::Injection;
use super::request::Checked;
use crate::capability::credentials::Credentials;
use crate::cluster::Cluster;
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::HttpGrant;
use crate::sandbox::{CallError, HttpResponse};

pub struct Sender<'a> {
    pub cluster: &'a Cluster,
    pub credentials: &'a Credentials,
    pub clients: &'a Clients,
}

impl Sender<'_> {
    pub async fn send(
        &self,
        request: &Checked,
        grant: &HttpGrant,
        room: &ReplyRoom,
    ) -> Result<HttpResponse, CallError> {
        let client = self.client(grant, &request.url).await.map_err(CallError::unavailable)?;

        let started = Instant::now();
        let injection = Injection::new(self.credentials, grant, None).await.map_err(CallError::unavailable)?;
        let response = request.send(self.cluster, &client, &injection, room).await?;
        // A Secret that was rotated a moment ago must not stall the cleanup.
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].map(u16::from).contains(&response.status)
            && let Ok(fresh) = Injection::new(self.credentials, grant, Some(started)).await
            && fresh.headers != injection.headers
        {
            return request.send(self.cluster, &client, &fresh, room).await;
        }
        Ok(response)
    }

    async fn client(&self, grant: &HttpGrant, url: &Url) -> Result<reqwest::Client, String> {
        self.clients.get(match &grant.ca_file {
            _ if url.scheme() == "http" => Trust::Nobody,
            Some(path) => Trust::Pem(self.credentials.file(path).await?),
            None => Trust::System,
        })
    }
}
