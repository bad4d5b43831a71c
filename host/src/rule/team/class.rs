//! From a RuleClass document to a [`Class`].

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::document::{Origin, Problem, typed};
use crate::object::api_group;
use crate::rule::spec::team::{ClassSpec, TeamDocument};
use crate::rule::{Bounds, Rule, Site, is_built_in_cluster_scoped, names, spec, validate};

/// The highest `maxRules`.
pub const MOST_RULES: usize = 100;
/// The fields that each rule of the class gets as they are.
const GIVEN: [&str; 7] = ["plugin", "config", "allow", "limits", "retry", "resource", "allowSkip"];
/// Those that hold no credential.
const PUBLIC: [&str; 7] = ["namespaces", "excludeNamespaces", "kinds", "plugin", "resource", "allowSkip", "maxRules"];

static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(TeamDocument<ClassSpec>).to_value());

#[derive(Debug)]
pub struct Class {
    pub name: String,
    /// A rule for all that the class allows, named `class:NAME`. Permissions and claims follow from it. It never runs.
    pub widest: Rule,
    pub max_rules: usize,
    pub source: Value,
    /// It was made from [`Class::outline`], so its rules can protect objects and cannot clean up.
    pub is_outline: bool,
}

impl Class {
    /// The label of a team's finalizer that no rule would finish.
    pub const NONE: &str = "class:-";

    pub fn label(name: &str) -> String {
        format!("class:{name}")
    }

    pub fn is_label(name: &str) -> bool {
        name.starts_with("class:")
    }

    pub fn read(value: &mut Value, origin: &Origin, site: &Site) -> Result<Self, Vec<Problem>> {
        let document = typed::<TeamDocument<ClassSpec>>(value, &SCHEMA, origin)?;
        let build = || {
            validate::check_api_version(&document.api_version)?;
            let mut class = Self::build(&document.metadata.name, &document.spec, &value["spec"], site)?;
            class.widest.origin = origin.clone();
            Ok(class)
        };
        build().map_err(|problem| vec![problem])
    }

    pub fn from_outline(name: &str, outline: &Map<String, Value>, site: &Site) -> Option<Self> {
        let source = Value::from(outline.clone());
        let class = Self::build(name, &serde_json::from_value(source.clone()).ok()?, &source, site).ok()?;
        Some(Self { is_outline: true, ..class })
    }

    /// What the ledger keeps.
    pub fn outline(&self) -> Map<String, Value> {
        pick(&self.source, &PUBLIC)
    }

    fn build(name: &str, spec: &ClassSpec, source: &Value, site: &Site) -> Result<Self, Problem> {
        names::check_rule(name).map_err(Problem::at("/metadata/name"))?;
        if spec.namespaces.is_empty() {
            return Err(Problem::new("/spec/namespaces", "needs at least one name; \"*\" is all"));
        }
        let max_rules = usize::try_from(spec.max_rules.unwrap_or(20)).ok().filter(|max| (1..=MOST_RULES).contains(max));
        let max_rules =
            max_rules.ok_or_else(|| Problem::new("/spec/maxRules", format!("must be from 1 to {MOST_RULES}")))?;
        if let Some(what) = beyond_a_url(&spec.allow).filter(|_| spec.config.is_none()) {
            let message = format!(
                "is required, because the class grants {what}, and a team's own config could aim that anywhere"
            );
            return Err(Problem::new("/spec/config", message));
        }
        let mut widest = pick(source, &GIVEN);
        widest.insert("match".to_owned(), entries(spec)?);
        let mut widest = Rule::from_spec(name, &widest.into(), site).map_err(in_terms_of_a_class)?;
        (widest.name, widest.finalizer) =
            (Self::label(name), site.instance.default_finalizer(&format!("class/{name}")));
        Ok(Self { name: name.to_owned(), widest, max_rules, source: source.clone(), is_outline: false })
    }

    /// The part of a rule's spec that comes from the class.
    pub(super) fn given(&self) -> Map<String, Value> {
        pick(&self.source, &GIVEN)
    }

    pub fn fixes_config(&self) -> bool {
        !self.source["config"].is_null()
    }

    pub fn admits(&self, namespace: &str) -> bool {
        self.widest.matches.iter().any(|entry| entry.covers(&entry.api_version, &entry.kind, Some(namespace)))
    }

    /// Where its rules' finalizers may be. One watch serves a kind in all namespaces, so the class's own do not count.
    pub fn claims(&self) -> impl Iterator<Item = Bounds> {
        self.widest.matches.iter().map(|entry| Bounds {
            namespaces: None,
            exclude_namespaces: Vec::new(),
            ..entry.bounds()
        })
    }

    /// A namespace that may use the class, for a file that names none.
    pub fn sample_namespace(&self) -> String {
        self.source["namespaces"][0].as_str().unwrap_or_default().replace('*', "any")
    }
}

fn pick(spec: &Value, fields: &[&str]) -> Map<String, Value> {
    fields.iter().filter_map(|field| Some(((*field).to_owned(), spec.get(field)?.clone()))).collect()
}

fn entries(spec: &ClassSpec) -> Result<Value, Problem> {
    let entry = |(index, kind): (usize, &spec::team::ClassKind)| {
        let (api_version, kind, at) = (&kind.api_version, &kind.kind, format!("/spec/kinds/{index}/kind"));
        if is_built_in_cluster_scoped(api_version, kind) {
            return Err(Problem::new(at, format!("{kind} is cluster-scoped, so it belongs to no team")));
        }
        if api_group(api_version) == names::DOMAIN {
            return Err(Problem::new(at, format!("{kind} is one of Epilogue's own kinds")));
        }
        let (namespaces, excluded) = (&spec.namespaces, &spec.exclude_namespaces);
        Ok(json!({"apiVersion": api_version, "kind": kind, "namespaces": namespaces, "excludeNamespaces": excluded}))
    };
    spec.kinds.iter().enumerate().map(entry).collect()
}

/// Moves a problem from the made-up `match` to the field that it came from.
fn in_terms_of_a_class(Problem { pointer, message }: Problem) -> Problem {
    let of_class = ["/namespaces", "/excludeNamespaces"].iter().find_map(|field| pointer.find(field));
    let pointer = match (pointer.strip_prefix("/spec/match"), of_class) {
        (Some(_), Some(start)) => format!("/spec{}", &pointer[start..]),
        (Some(rest), None) => format!("/spec/kinds{rest}"),
        (None, _) => pointer,
    };
    Problem::new(pointer, message)
}

/// Names a grant under which the config decides what is reached.
fn beyond_a_url(allow: &spec::Allow) -> Option<&'static str> {
    let is_own = |name: &String| name.replace(' ', "") == "{{object.metadata.namespace}}";
    let mut verbs = allow.kubernetes.iter().flat_map(|grant| &grant.verbs);
    let mut namespaces = allow.kubernetes.iter().flat_map(|grant| &grant.namespaces).flatten();
    let grants = [
        ("sql", !allow.sql.is_empty()),
        ("tcp", !allow.tcp.is_empty()),
        ("auth.aws", allow.http.iter().flat_map(|grant| &grant.auth).any(|auth| auth.aws.is_some())),
        ("Kubernetes writes", verbs.any(|verb| verb != "get" && verb != "list")),
        ("Kubernetes reads in other namespaces", !namespaces.all(is_own)),
    ];
    grants.into_iter().find(|(_, is_granted)| *is_granted).map(|(what, _)| what)
}
