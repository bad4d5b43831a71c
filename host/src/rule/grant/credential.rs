//! Where a value that the host injects comes from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::document::{Problem, child};
use crate::object::Object;
use crate::rule::cel::{Scope, Template};
use crate::rule::spec::{SecretKeyRef, ServiceAccountToken};
use crate::rule::{names, spec};
use crate::text;

/// With the value `true`, it lets objects choose a Secret through a template.
pub const CREDENTIAL_LABEL: &str = "epilogue.dev/credential";

#[derive(Debug)]
pub struct Credential {
    pub prefix: String,
    pub source: Source,
}

#[derive(Debug)]
pub enum Source {
    Value(String),
    File(PathBuf),
    Secret(SecretKeyRef),
    TargetSecret { name: SecretName, key: String },
    ServiceAccountToken(ServiceAccountToken),
}

/// Names a Secret in the target's namespace.
#[derive(Debug, Clone)]
pub struct SecretName {
    pub source: String,
    template: Template,
}

impl Credential {
    /// `pointer` is where it stands, for the problem.
    pub(super) fn build(credential: spec::Credential, pointer: &str) -> Result<Self, Problem> {
        let (prefix, source) = match credential {
            spec::Credential::Text(value) => (String::new(), Ok(Source::Value(value))),
            spec::Credential::Sourced(from) => (from.prefix.clone(), Source::choose(*from)),
        };
        let source = source.map_err(Problem::at(pointer))?;
        fixed(&prefix).and_then(|()| source.check()).map_err(Problem::at(pointer))?;
        Ok(Self { prefix, source })
    }

    pub(super) fn optional(credential: Option<spec::Credential>, pointer: &str) -> Result<Option<Self>, Problem> {
        credential.map(|credential| Self::build(credential, pointer)).transpose()
    }

    pub(super) fn by_name(
        all: BTreeMap<String, spec::Credential>,
        pointer: &str,
    ) -> Result<Vec<(String, Self)>, Problem> {
        let build = |(name, credential)| Self::build(credential, &child(pointer, &name)).map(|built| (name, built));
        all.into_iter().map(build).collect()
    }

    pub fn is_written_out(&self) -> bool {
        matches!(self.source, Source::Value(_))
    }
}

impl Source {
    fn choose(from: spec::SourcedCredential) -> Result<Self, String> {
        let of_target = from.target_secret_key_ref.map(|spec::TargetSecretKeyRef { name, key }| {
            SecretName::parse(name).map(|name| Self::TargetSecret { name, key })
        });
        let given = [
            from.value.map(Self::Value),
            from.file.map(|file| Self::File(file.into())),
            from.secret_key_ref.map(Self::Secret),
            of_target.transpose()?,
            from.service_account_token.map(Self::ServiceAccountToken),
        ];
        let mut given = given.into_iter().flatten();
        given.next().filter(|_| given.next().is_none()).ok_or_else(|| {
            "needs exactly one of value, file, secretKeyRef, targetSecretKeyRef and serviceAccountToken".to_owned()
        })
    }

    fn check(&self) -> Result<(), String> {
        let require = |holds: bool, message: &str| if holds { Ok(()) } else { Err(message.to_owned()) };
        match self {
            Self::Value(text) | Self::TargetSecret { key: text, .. } => fixed(text),
            Self::File(path) => fixed(&path.to_string_lossy()),
            Self::Secret(SecretKeyRef { name, key, namespace }) => {
                fixed(&format!("{name} {key} {namespace:?}"))?;
                require(
                    names::is_dns_subdomain(name) && namespace.as_deref().is_none_or(names::is_dns_label),
                    "secretKeyRef needs a Secret's name under `name`, and any namespace under `namespace`",
                )
            }
            Self::ServiceAccountToken(ServiceAccountToken { audience, name }) => {
                fixed(&format!("{audience} {name:?}"))?;
                // The API server would fill in its own, and the backend could then act as the host.
                require(!audience.trim().is_empty(), "serviceAccountToken needs an audience")?;
                require(
                    name.as_deref().is_none_or(names::is_dns_subdomain),
                    "serviceAccountToken needs the name of a service account in the host's namespace, or no `name`",
                )
            }
        }
    }
}

impl SecretName {
    fn parse(source: String) -> Result<Self, String> {
        let template = Template::parse_on_object(&source)?;
        if !names::is_dns_subdomain(&template.sample("a")) {
            return Err("targetSecretKeyRef needs a Secret's name under `name`, with no namespace".to_owned());
        }
        Ok(Self { source, template })
    }

    /// `None` if the target chooses the name, in which case the Secret needs [`CREDENTIAL_LABEL`].
    pub fn fixed(&self) -> Option<&str> {
        self.template.literal()
    }

    pub fn reads_only_metadata(&self) -> bool {
        self.template.reads_only_metadata()
    }

    /// The Secret's namespace and name.
    pub fn of(&self, target: &Object) -> Result<(String, String), String> {
        let namespace = target.namespace().ok_or("targetSecretKeyRef needs a target that is in a namespace")?;
        let name = self.template.expand_text(&Scope::new(target));
        match name.map_err(|why| format!("the name in targetSecretKeyRef: {why}"))? {
            name if names::is_dns_subdomain(&name) => Ok((namespace.to_owned(), name)),
            name => {
                Err(format!("targetSecretKeyRef gives {:?}, which is not a Secret's name", text::printable(&name, 100)))
            }
        }
    }
}

pub fn is_offered_as_credential(secret: &serde_json::Value) -> bool {
    secret["metadata"]["labels"][CREDENTIAL_LABEL] == "true"
}

/// Refuses a template.
pub(super) fn fixed(text: &str) -> Result<(), String> {
    if text.contains("{{") {
        return Err("templates do not work in what the host injects; an object must not choose a credential".to_owned());
    }
    Ok(())
}
