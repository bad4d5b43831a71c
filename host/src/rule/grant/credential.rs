//! Where a value that the host injects comes from.

use std::path::PathBuf;

use crate::rule::spec::SecretKeyRef;
use crate::rule::{names, spec};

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
}

impl Credential {
    pub fn secret(&self) -> Option<&SecretKeyRef> {
        match &self.source {
            Source::Secret(secret) => Some(secret),
            Source::Value(_) | Source::File(_) => None,
        }
    }

    pub(super) fn build(credential: spec::Credential) -> Result<Self, String> {
        let (prefix, source) = match credential {
            spec::Credential::Text(value) => (String::new(), Source::Value(value)),
            spec::Credential::Sourced(from) => match (from.value, from.file, from.secret_key_ref) {
                (Some(value), None, None) => (from.prefix, Source::Value(value)),
                (None, Some(file), None) => (from.prefix, Source::File(file.into())),
                (None, None, Some(secret)) => (from.prefix, Source::Secret(secret)),
                _ => return Err("needs exactly one of value, file and secretKeyRef".to_owned()),
            },
        };
        let written = match &source {
            Source::Value(value) => value.clone(),
            Source::File(path) => path.display().to_string(),
            Source::Secret(SecretKeyRef { name, key, namespace }) => format!("{name} {key} {namespace:?}"),
        };
        if written.contains("{{") || prefix.contains("{{") {
            return Err(
                "templates do not work in what the host injects; an object must not choose a credential".to_owned()
            );
        }
        if let Source::Secret(secret) = &source
            && !(names::is_dns_subdomain(&secret.name) && secret.namespace.as_deref().is_none_or(names::is_dns_label))
        {
            return Err(
                "secretKeyRef needs a Secret's name under `name`, and any namespace under `namespace`".to_owned()
            );
        }
        Ok(Self { prefix, source })
    }
}
