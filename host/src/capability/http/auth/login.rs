//! `auth.login`

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Map, Value};

use super::endpoint::Session;
use super::header_value;
use super::token::{Token, USUAL_LIFETIME};
use crate::capability::credentials::Reader;
use crate::object::Object;
use crate::rule::grant::Login;
use crate::rule::{Expression, Scope, Variables};
use crate::sandbox::{CallError, HttpResponse};
use crate::text;

pub async fn token(login: &Login, session: &Session<'_>, reader: &mut Reader<'_>) -> Result<Arc<Token>, CallError> {
    let json = HeaderValue::from_static("application/json");
    let (mut headers, mut body) = (HeaderMap::from_iter([(CONTENT_TYPE, json.clone()), (ACCEPT, json)]), Map::new());
    for (name, credential) in &login.headers {
        headers.insert(name, header_value(name, &reader.named(name.as_str(), credential).await?)?);
    }
    for (name, credential) in &login.json {
        body.insert(name.clone(), reader.named(name, credential).await?.into());
    }
    reader.note(&format!("login {}", login.token));

    let endpoint = session.endpoint(&login.url, reader);
    let log_in = async {
        let reply = endpoint.send(Method::POST, headers, Value::from(body).to_string().into()).await?;
        read(login, reply).map_err(|why| endpoint.unusable(&why))
    };
    session.token(reader, log_in).await
}

fn read(login: &Login, reply: HttpResponse) -> Result<(Token, Duration), String> {
    let body = serde_json::from_slice(&reply.body)
        .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&reply.body).trim()));
    let fields = body.as_object().map(|fields| fields.keys().map(String::as_str).collect::<Vec<_>>().join(", "));
    let hint = fields
        .map_or("it is no JSON object".to_owned(), |all| format!("its fields are {}", text::printable(&all, 200)));
    let variables =
        Variables::from_iter([("body".to_owned(), body), ("headers".to_owned(), reply.headers.into_iter().collect())]);
    // CEL's own errors quote values.
    let evaluate =
        |expression: &Expression| expression.evaluate(&Scope::new(&Object::new(Value::Null)).with(&variables)).ok();
    let token =
        evaluate(&login.token).and_then(|value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned));
    let token = token.ok_or_else(|| format!("has no text at `{}`; {hint}", login.token))?;
    let lifetime = match &login.expires_in {
        None => USUAL_LIFETIME,
        Some(expression) => match evaluate(expression).and_then(|value| value.as_u64()) {
            // Vault's way to say that it never expires.
            Some(0) => USUAL_LIFETIME,
            Some(seconds) => Duration::from_secs(seconds),
            None => return Err(format!("has no whole number at `{expression}`; {hint}")),
        },
    };
    Ok((Token::new(token, None), lifetime))
}
