//! `auth.oauth2`

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use oauth2::basic::BasicClient;
use oauth2::{AsyncHttpClient, AuthType, ClientId, ClientSecret, RequestTokenError, Scope, TokenResponse, TokenUrl};
use url::form_urlencoded;

use super::endpoint::{Endpoint, Session};
use super::token::{Token, USUAL_LIFETIME};
use crate::capability::credentials::Reader;
use crate::rule::grant::{ClientAuth, OAuth2};
use crate::sandbox::CallError;

pub async fn token(grant: &OAuth2, session: &Session<'_>, reader: &mut Reader<'_>) -> Result<Arc<Token>, CallError> {
    let id = match &grant.client_id {
        Some(id) => reader.plain(id).await?,
        None => String::new(),
    };
    let mut client = BasicClient::new(ClientId::new(id)).set_token_uri(TokenUrl::from_url(grant.token_url.clone()));
    if let Some(secret) = &grant.client_secret {
        client = client.set_client_secret(ClientSecret::new(reader.secret(secret).await?));
    }
    let client = client.set_auth_type(match grant.client_auth {
        ClientAuth::Basic => AuthType::BasicAuth,
        ClientAuth::Body => AuthType::RequestBody,
    });
    let mut params = Vec::new();
    for (name, credential) in &grant.params {
        params.push((name.as_str(), reader.named(name, credential).await?));
    }
    reader.note(&format!("oauth2 {:?} {:?}", grant.scopes, grant.client_auth));

    let endpoint = session.endpoint(&grant.token_url, reader);
    let log_in = async {
        let send = Transport { endpoint: &endpoint, params: &params };
        let request = client.exchange_client_credentials().add_scopes(grant.scopes.iter().cloned().map(Scope::new));
        let reply = request.request_async(&send).boxed().await.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            RequestTokenError::Parse(error, _) if error.path().iter().len() > 0 => {
                endpoint.unusable(&format!("is no OAuth2 token: its {} has the wrong type", error.path()))
            }
            _ => endpoint.unusable("is not a 200 with access_token and token_type in JSON"),
        })?;
        Ok((Token::new(reply.access_token().secret().clone(), None), reply.expires_in().unwrap_or(USUAL_LIFETIME)))
    };
    session.token(reader, log_in).await
}

struct Transport<'a> {
    endpoint: &'a Endpoint<'a>,
    params: &'a [(&'a str, String)],
}

impl<'c> AsyncHttpClient<'c> for Transport<'_> {
    type Error = CallError;
    type Future = BoxFuture<'c, Result<oauth2::HttpResponse, CallError>>;

    fn call(&'c self, request: oauth2::HttpRequest) -> Self::Future {
        exchange(self.endpoint, request, self.params).boxed()
    }
}

async fn exchange(
    endpoint: &Endpoint<'_>,
    request: oauth2::HttpRequest,
    params: &[(&str, String)],
) -> Result<oauth2::HttpResponse, CallError> {
    let (head, body) = request.into_parts();
    let reply = endpoint.send(head.method, head.headers, with_params(&body, params)).await?;
    let response =
        reply.headers.iter().fold(http::Response::builder(), |response, (name, value)| response.header(name, value));
    response.status(reply.status).body(reply.body).map_err(|_| endpoint.unusable("has a bad header"))
}

/// The library can add fields, but not replace its own, and always sends a client's id.
fn with_params(form: &[u8], params: &[(&str, String)]) -> Vec<u8> {
    let kept = form_urlencoded::parse(form)
        .filter(|(name, value)| !value.is_empty() && params.iter().all(|(replaced, _)| replaced != name));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).extend_pairs(params).finish().into_bytes()
}
