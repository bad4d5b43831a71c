//! Semantic versions.

use std::fmt;

use semver::Version;

use super::registry::{Declared, Registry, Text, functions, not_a, opaque_type};

#[derive(Debug, Clone, Eq)]
pub struct Semver(Version);

opaque_type!(Semver, "kubernetes.Semver");

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        function "semver"(text: Text) => Semver::parse(&text, false)?;
        function "semver"(text: Text, normalize: bool) => Semver::parse(&text, normalize)?;
        function "isSemver"(text: Text) => Semver::parse(&text, false).is_ok();
        function "isSemver"(text: Text, normalize: bool) => Semver::parse(&text, normalize).is_ok();
        method "major"(version: Semver) => version.0.major as i64;
        method "minor"(version: Semver) => version.0.minor as i64;
        method "patch"(version: Semver) => version.0.patch as i64;
        method "compareTo"(a: Semver, b: Semver) => a.0.cmp_precedence(&b.0) as i64;
        method "isGreaterThan"(a: Semver, b: Semver) => a.0.cmp_precedence(&b.0).is_gt();
        method "isLessThan"(a: Semver, b: Semver) => a.0.cmp_precedence(&b.0).is_lt();
    }
    Ok(())
}

impl Semver {
    fn parse(text: &str, normalize: bool) -> Result<Self, String> {
        let version = if normalize { Version::parse(&normalized(text)) } else { Version::parse(text) };
        version.map(Self).map_err(|_| not_a("a semantic version", text))
    }

    pub fn text_length(&self) -> usize {
        self.0.pre.len() + self.0.build.len()
    }
}

/// Without a leading `v` or leading zeros, and with all three numbers.
fn normalized(text: &str) -> String {
    let parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').chain(["0", "0"]).take(3);
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if part.is_empty() || rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    parts.map(without_zeros).collect::<Vec<_>>().join(".")
}

/// Build metadata makes no difference.
impl PartialEq for Semver {
    fn eq(&self, other: &Self) -> bool {
        self.0.cmp_precedence(&other.0).is_eq()
    }
}

impl fmt::Display for Semver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
