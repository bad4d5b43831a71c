//! The keys for `auth.aws`: written in the rule, or from STS or the pod's agent.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::Credentials as Keys;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use serde_json::Value;
use url::{Host, Url, form_urlencoded};

use super::endpoint::{Endpoint, Session};
use super::header_value;
use super::token::Token;
use crate::capability::credentials::Reader;
use crate::rule::grant::{Aws, AwsKeys, Credential, Source};
use crate::sandbox::CallError;

/// The agents of EKS Pod Identity and of ECS.
const AGENTS: [Ipv4Addr; 2] = [Ipv4Addr::new(169, 254, 170, 23), Ipv4Addr::new(169, 254, 170, 2)];
const AGENT_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23);

pub async fn get(
    aws: &Aws,
    session: &Session<'_>,
    reader: &mut Reader<'_>,
) -> Result<(Keys, Option<Arc<Token>>), CallError> {
    let token = match &aws.keys {
        AwsKeys::Static { id, secret, session_token } => {
            return Ok((read_keys(reader, id, secret, session_token.as_ref()).await?, None));
        }
        AwsKeys::WebIdentity { role_arn, token, sts_url } => {
            let url = sts_url.clone().map_or_else(|| regional_sts(&aws.region), Ok)?;
            assume_role(role_arn, token, &url, session, reader).await?
        }
        // In the order in which AWS's own SDKs look.
        AwsKeys::Environment => match (text("AWS_ACCESS_KEY_ID"), text("AWS_SECRET_ACCESS_KEY")) {
            (Some(id), Some(secret)) => {
                return Ok((read_keys(reader, &id, &secret, text("AWS_SESSION_TOKEN").as_ref()).await?, None));
            }
            _ => role_of_pod(aws, session, reader).await?,
        },
    };
    let [id, secret] = token.key.clone().unwrap_or_default();
    reader.redactor.hide(&secret);
    Ok((Keys::new(id, secret, Some(token.value.clone()), None, "epilogue"), Some(token)))
}

async fn read_keys(
    reader: &mut Reader<'_>,
    id: &Credential,
    secret: &Credential,
    session_token: Option<&Credential>,
) -> Result<Keys, CallError> {
    let session_token = match session_token {
        Some(token) => Some(reader.secret(token).await?),
        None => None,
    };
    Ok(Keys::new(reader.plain(id).await?, reader.secret(secret).await?, session_token, None, "epilogue"))
}

async fn role_of_pod(aws: &Aws, session: &Session<'_>, reader: &mut Reader<'_>) -> Result<Arc<Token>, CallError> {
    if let (Some(role), Some(token)) = (variable("AWS_ROLE_ARN"), file("AWS_WEB_IDENTITY_TOKEN_FILE")) {
        let url = match variable("AWS_ENDPOINT_URL_STS") {
            Some(url) => url.parse().map_err(|_| CallError::invalid("AWS_ENDPOINT_URL_STS is not a URL"))?,
            None => regional_sts(&variable("AWS_REGION").unwrap_or_else(|| aws.region.clone()))?,
        };
        return assume_role(&role, &token, &url, session, reader).await;
    }
    let url = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").ok_or_else(|| {
        CallError::denied(
            "the host's environment has no AWS role: IRSA sets AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, and EKS Pod \
             Identity sets AWS_CONTAINER_CREDENTIALS_FULL_URI, when the pod starts. Instance metadata is never asked",
        )
    })?;
    let url = url.parse().ok().filter(is_an_agent).ok_or_else(|| {
        CallError::denied(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI is not the pod's agent, a loopback address or an https:// URL",
        )
    })?;
    let proof = file("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").or_else(|| text("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    let mut headers = HeaderMap::new();
    if let Some(proof) = &proof {
        headers.insert(AUTHORIZATION, header_value(&AUTHORIZATION, &reader.secret(proof).await?)?);
    }
    let mut endpoint = session.endpoint(&url, reader);
    (endpoint.profile.avoids_proxies, endpoint.origins) = (true, "the pod's identity".to_owned());
    let log_in = async {
        let reply = endpoint.send(Method::GET, headers, Vec::new()).await?;
        let reply: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        temporary_keys(&endpoint, "Token", |name| reply[name].as_str())
    };
    session.token(reader, log_in).await
}

async fn assume_role(
    role: &str,
    token: &Credential,
    url: &Url,
    session: &Session<'_>,
    reader: &mut Reader<'_>,
) -> Result<Arc<Token>, CallError> {
    let name = variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "epilogue".to_owned());
    let fields = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", &name),
        ("WebIdentityToken", &reader.secret(token).await?),
    ];
    reader.note(role);
    let mut endpoint = session.endpoint(url, reader);
    endpoint.origins = format!("{} as {role}", reader.origins([token]));
    let log_in = async {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"))]);
        let reply = endpoint.send(Method::POST, headers, form.into()).await?;
        let text = String::from_utf8_lossy(&reply.body);
        let xml = roxmltree::Document::parse(&text).map_err(|_| endpoint.unusable("is not XML"))?;
        temporary_keys(&endpoint, "SessionToken", |name| xml.descendants().find(|node| node.has_tag_name(name))?.text())
    };
    session.token(reader, log_in).await
}

fn temporary_keys<'a>(
    endpoint: &Endpoint<'_>,
    token_field: &str,
    find: impl Fn(&str) -> Option<&'a str>,
) -> Result<(Token, Duration), CallError> {
    let field = |name| {
        find(name).map(|text| text.trim().to_owned()).ok_or_else(|| endpoint.unusable(&format!("has no {name}")))
    };
    let expiry: Timestamp = field("Expiration")?.parse().map_err(|_| endpoint.unusable("has no time in Expiration"))?;
    let token = Token::new(field(token_field)?, Some([field("AccessKeyId")?, field("SecretAccessKey")?]));
    Ok((token, expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default()))
}

fn regional_sts(region: &str) -> Result<Url, CallError> {
    let url = format!("https://sts.{region}.amazonaws.com{}/", if region.starts_with("cn-") { ".cn" } else { "" });
    url.parse().map_err(|_| CallError::invalid(format!("{region:?} is not an AWS region")))
}

fn is_an_agent(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) if address.is_link_local() => AGENTS.contains(&address),
        _ if url.scheme() == "https" => true,
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address == AGENT_V6,
        host => host == Some(Host::Domain("localhost")),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn text(name: &str) -> Option<Credential> {
    Some(Credential { prefix: String::new(), source: Source::Value(variable(name)?) })
}

fn file(name: &str) -> Option<Credential> {
    Some(Credential { prefix: String::new(), source: Source::File(variable(name)?.into()) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_environment_cannot_point_at_instance_metadata_or_a_stranger() {
        for (url, is_an_agent) in [
            ("http://169.254.170.23/v1/credentials", true),
            ("http://[fd00:ec2::23]/v1/credentials", true),
            ("http://127.0.0.1:8080/", true),
            ("https://agent.example.com/", true),
            ("http://169.254.169.254/latest/", false),
            ("https://169.254.169.254/latest/", false),
            ("http://[fd00:ec2::254]/latest/", false),
            ("http://agent.example.com/", false),
        ] {
            assert_eq!(super::is_an_agent(&url.parse().unwrap()), is_an_agent, "{url}");
        }
    }
}
