//! The `auth` of an HTTP grant: how the host signs or logs in.

use http::HeaderName;
use http::header::AUTHORIZATION;
use url::Url;

use super::credential::{Credential, fixed};
use super::headers::{self, Headers, check_header_name};
use super::url_scope::parse_strictly;
use crate::document::Problem;
use crate::rule::cel::Expression;
use crate::rule::names;
use crate::rule::spec::{self, ClientAuth};

#[derive(Debug)]
pub enum Auth {
    Aws(Aws),
    OAuth2(OAuth2),
    Login(Login),
}

#[derive(Debug)]
pub struct Aws {
    pub region: String,
    pub service: String,
    pub keys: AwsKeys,
}

#[derive(Debug)]
pub enum AwsKeys {
    Static { id: Credential, secret: Box<Credential>, session_token: Option<Credential> },
    WebIdentity { role_arn: String, token: Credential, sts_url: Option<Url> },
    Environment,
}

#[derive(Debug)]
pub struct OAuth2 {
    pub token_url: Url,
    pub client_id: Option<Credential>,
    pub client_secret: Option<Credential>,
    pub scopes: Vec<String>,
    pub params: Vec<(String, Credential)>,
    pub client_auth: ClientAuth,
}

#[derive(Debug)]
pub struct Login {
    pub url: Url,
    pub json: Vec<(String, Credential)>,
    pub headers: Headers,
    pub token: Expression,
    pub expires_in: Option<Expression>,
    pub header: HeaderName,
    pub prefix: String,
}

impl Auth {
    pub(super) fn build(auth: spec::Auth) -> Result<Self, Problem> {
        let (built, pointer) = match (auth.aws, auth.oauth2, auth.login) {
            (Some(aws), None, None) => (Aws::build(aws).map(Self::Aws), "/auth/aws"),
            (None, Some(oauth2), None) => (OAuth2::build(oauth2).map(Self::OAuth2), "/auth/oauth2"),
            (None, None, Some(login)) => (Login::build(login).map(Self::Login), "/auth/login"),
            _ => return Err(Problem::new("/auth", "needs exactly one of aws, oauth2 and login")),
        };
        built.map_err(|problem| problem.under(pointer))
    }

    /// The header that it sets.
    pub(super) fn header(&self) -> HeaderName {
        match self {
            Self::Aws(_) | Self::OAuth2(_) => AUTHORIZATION,
            Self::Login(login) => login.header.clone(),
        }
    }

    pub fn credentials(&self) -> Vec<&Credential> {
        match self {
            Self::Aws(aws) => match &aws.keys {
                AwsKeys::Static { id, secret, session_token } => {
                    [id, secret].into_iter().chain(session_token).collect()
                }
                AwsKeys::WebIdentity { token, .. } => vec![token],
                AwsKeys::Environment => Vec::new(),
            },
            Self::OAuth2(OAuth2 { client_id, client_secret, params, .. }) => {
                client_id.iter().chain(client_secret).chain(params.iter().map(|(_, value)| value)).collect()
            }
            Self::Login(Login { json, headers, .. }) => {
                json.iter().map(|(_, value)| value).chain(headers.iter().map(|(_, value)| value)).collect()
            }
        }
    }
}

impl Aws {
    fn build(aws: spec::Aws) -> Result<Self, Problem> {
        for (pointer, text, example) in [("/region", &aws.region, "eu-west-1"), ("/service", &aws.service, "s3")] {
            if !names::is_name(text) {
                return Err(Problem::new(pointer, format!("{text:?} is not a name such as {example}")));
            }
        }
        let id = Credential::optional(aws.access_key_id, "/accessKeyId")?;
        let secret = Credential::optional(aws.secret_access_key, "/secretAccessKey")?;
        let session_token = Credential::optional(aws.session_token, "/sessionToken")?;
        let keys = match ((id, secret, session_token), aws.web_identity, aws.from_environment) {
            ((Some(id), Some(secret), session_token), None, false) => {
                AwsKeys::Static { id, secret: Box::new(secret), session_token }
            }
            ((None, None, None), Some(identity), false) => {
                fixed(&identity.role_arn).map_err(Problem::at("/webIdentity/roleArn"))?;
                AwsKeys::WebIdentity {
                    role_arn: identity.role_arn,
                    token: Credential::build(identity.token, "/webIdentity/token")?,
                    sts_url: identity.sts_url.map(|url| login_url(&url, "/webIdentity/stsUrl")).transpose()?,
                }
            }
            ((None, None, None), None, true) => AwsKeys::Environment,
            _ => {
                let message =
                    "needs exactly one of accessKeyId with secretAccessKey, webIdentity, and `fromEnvironment: true`";
                return Err(Problem::new("", message));
            }
        };
        Ok(Self { region: aws.region, service: aws.service, keys })
    }
}

impl OAuth2 {
    fn build(oauth2: spec::OAuth2) -> Result<Self, Problem> {
        // A token exchange may do without a client.
        if oauth2.client_id.is_none() && (oauth2.client_secret.is_some() || oauth2.params.is_empty()) {
            return Err(Problem::new("/clientId", "is required"));
        }
        oauth2.scopes.iter().try_for_each(|scope| fixed(scope)).map_err(Problem::at("/scopes"))?;
        Ok(Self {
            token_url: login_url(&oauth2.token_url, "/tokenUrl")?,
            client_id: Credential::optional(oauth2.client_id, "/clientId")?,
            client_secret: Credential::optional(oauth2.client_secret, "/clientSecret")?,
            scopes: oauth2.scopes,
            params: Credential::by_name(oauth2.params, "/params")?,
            client_auth: oauth2.client_auth,
        })
    }
}

impl Login {
    fn build(login: spec::Login) -> Result<Self, Problem> {
        // Without `object`, since many objects share one token.
        let on_reply =
            |source: &str, pointer| Expression::parse_over(source, &["body", "headers"]).map_err(Problem::at(pointer));
        let prefix = login.prefix.unwrap_or_else(|| if login.header.is_none() { "Bearer " } else { "" }.to_owned());
        fixed(&prefix).map_err(Problem::at("/prefix"))?;
        Ok(Self {
            url: login_url(&login.url, "/url")?,
            json: Credential::by_name(login.json, "/json")?,
            headers: headers::build(login.headers, &[])?,
            token: on_reply(&login.token, "/token")?,
            expires_in: login.expires_in.map(|source| on_reply(&source, "/expiresIn")).transpose()?,
            header: login
                .header
                .as_deref()
                .map_or(Ok(AUTHORIZATION), check_header_name)
                .map_err(Problem::at("/header"))?,
            prefix,
        })
    }
}

fn login_url(text: &str, pointer: &str) -> Result<Url, Problem> {
    if text.contains("{{") {
        return Err(Problem::new(pointer, "takes no template; an object must not choose where a credential is sent"));
    }
    parse_strictly(text).map_err(Problem::at(pointer))
}
