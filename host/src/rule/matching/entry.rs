//! One entry of a rule's `match`.

use wildmatch::WildMatch;

use super::{Bounds, Selector};
use crate::document::Problem;
use crate::object::{Object, api_group};
use crate::rule::Scope;
use crate::rule::cel::Expression;
use crate::rule::{names, spec};
use crate::text;

/// No CRD can add to these, so any other kind in `v1` is a slip.
#[rustfmt::skip]
const CORE_KINDS: [&str; 15] = [
    "ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim",
    "Pod", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret", "Service", "ServiceAccount",
];

/// How an object stands to a rule, from worst fit to best.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Another kind or namespace: the rule never touches it.
    Outside,
    /// Within the rule's bounds, but the selector or `when` says no.
    Unselected,
    /// Within the rule's bounds, and `when` failed for this reason.
    Unknown(String),
    Selected,
}

#[derive(Debug, Clone)]
pub struct Match {
    pub api_version: String,
    pub kind: String,
    namespaces: Option<Vec<WildMatch>>,
    excluded: Vec<WildMatch>,
    /// The namespaces that the host is confined to, if any.
    within: Vec<String>,
    selector: Option<Selector>,
    when: Option<Expression>,
}

impl Match {
    pub fn build(entry: spec::Match, within: &[String]) -> Result<Self, Problem> {
        if !names::is_api_version(&entry.api_version) || entry.api_version.starts_with("core/") {
            let message = format!("{:?} is not an API version such as v1 or apps/v1", entry.api_version);
            return Err(Problem::new("/apiVersion", message));
        }
        if !entry.kind.starts_with(|c: char| c.is_ascii_uppercase())
            || !names::is_dns_label(&entry.kind.to_ascii_lowercase())
        {
            return Err(Problem::new(
                "/kind",
                format!("{:?} is not a kind as manifests spell it, such as ConfigMap", entry.kind),
            ));
        }
        if entry.api_version == "v1" && !CORE_KINDS.contains(&entry.kind.as_str()) {
            let hint = text::nearest(&entry.kind, CORE_KINDS)
                .map_or("its apiVersion needs a group, as in apps/v1".to_owned(), |kind| {
                    format!("did you mean `{kind}`?")
                });
            return Err(Problem::new("/kind", format!("v1 has no {}; {hint}", entry.kind)));
        }
        let built = Self {
            namespaces: entry.namespaces.map(|names| patterns(&names, "/namespaces")).transpose()?,
            excluded: patterns(&entry.exclude_namespaces, "/excludeNamespaces")?,
            within: within.to_vec(),
            selector: entry
                .label_selector
                .as_deref()
                .map(Selector::parse)
                .transpose()
                .map_err(Problem::at("/labelSelector"))?,
            when: entry.when.as_deref().map(Expression::parse_condition).transpose().map_err(Problem::at("/when"))?,
            api_version: entry.api_version,
            kind: entry.kind,
        };
        if built.is_known_to_be_cluster_scoped() {
            built.check_cluster_scoped()?;
        }
        Ok(built)
    }

    /// An entry that selects everything within the bounds.
    pub fn of_bounds(bounds: &Bounds) -> Result<Self, Problem> {
        let Bounds { api_version, kind, namespaces, exclude_namespaces, within } = bounds.clone();
        let entry = spec::Match { api_version, kind, namespaces, exclude_namespaces, label_selector: None, when: None };
        Self::build(entry, &within)
    }

    pub fn is_known_to_be_cluster_scoped(&self) -> bool {
        super::is_built_in_cluster_scoped(&self.api_version, &self.kind)
    }

    pub(super) fn selector(&self) -> Option<&Selector> {
        self.selector.as_ref()
    }

    /// Refuses namespace bounds, given that the kind has no namespaces.
    pub fn check_cluster_scoped(&self) -> Result<(), Problem> {
        if !self.names_namespaces() {
            return Ok(());
        }
        let field = if self.namespaces.is_some() { "/namespaces" } else { "/excludeNamespaces" };
        Err(Problem::new(field, format!("{} is cluster-scoped; select by labelSelector or when", self.kind)))
    }

    pub fn mistake(&self) -> Option<&str> {
        self.when.as_ref()?.mistake_in_a_condition()
    }

    pub fn has_when(&self) -> bool {
        self.when.is_some()
    }

    /// Whether a metadata watch is enough to judge this entry.
    pub fn reads_only_metadata(&self) -> bool {
        self.when.as_ref().is_none_or(Expression::reads_only_metadata)
    }

    /// The kind and the namespaces, without the selection.
    pub fn bounds(&self) -> Bounds {
        let texts = |patterns: &Vec<WildMatch>| patterns.iter().map(WildMatch::pattern).collect();
        Bounds {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            namespaces: self.namespaces.as_ref().map(texts),
            exclude_namespaces: texts(&self.excluded),
            within: self.within.clone(),
        }
    }

    /// As `Kind` or `Kind.group`.
    pub fn qualified_kind(&self) -> String {
        match api_group(&self.api_version) {
            "" => self.kind.clone(),
            group => format!("{}.{group}", self.kind),
        }
    }

    /// Every version of a kind shows the same objects, so only the group counts.
    pub fn is_for_kind(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && api_group(&self.api_version) == api_group(api_version)
    }

    /// Whether the object is within this entry's bounds.
    pub fn is_around(&self, object: &Object) -> bool {
        self.covers(object.api_version(), object.kind(), object.namespace())
    }

    pub fn covers(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> bool {
        self.is_for_kind(api_version, kind)
            && namespace.map_or(!self.names_namespaces(), |namespace| self.covers_namespace(namespace))
    }

    pub fn fit(&self, scope: &Scope<'_>) -> Fit {
        let object = scope.object;
        if !self.is_around(object) {
            return Fit::Outside;
        }
        if !self.selector.as_ref().is_none_or(|selector| selector.matches(object)) {
            return Fit::Unselected;
        }
        let Some(when) = &self.when else { return Fit::Selected };
        match when.decide(scope) {
            Ok(true) => Fit::Selected,
            Ok(false) => Fit::Unselected,
            Err(why) => Fit::Unknown(why),
        }
    }

    pub fn same_kind(&self, other: &Self) -> bool {
        self.is_for_kind(&other.api_version, &other.kind)
    }

    /// Whether some object could be within both entries' bounds. It errs towards yes.
    pub fn may_overlap(&self, other: &Self) -> bool {
        // An exclusion that matches a pattern, stars and all, matches every name that the pattern does.
        let reachable = |entry: &Self| -> Vec<String> {
            let patterns = entry
                .namespaces
                .as_ref()
                .map_or(vec!["*".to_owned()], |all| all.iter().map(WildMatch::pattern).collect());
            patterns.into_iter().filter(|pattern| !self.excludes(pattern) && !other.excludes(pattern)).collect()
        };
        let theirs = reachable(other);
        self.same_kind(other)
            && reachable(self).iter().any(|ours| theirs.iter().any(|theirs| patterns_meet(ours, theirs)))
    }

    fn names_namespaces(&self) -> bool {
        self.namespaces.is_some() || !self.excluded.is_empty()
    }

    fn covers_namespace(&self, namespace: &str) -> bool {
        !self.excludes(namespace)
            && (self.within.is_empty() || self.within.iter().any(|name| name == namespace))
            && self.namespaces.as_ref().is_none_or(|all| all.iter().any(|pattern| pattern.matches(namespace)))
    }

    fn excludes(&self, namespace: &str) -> bool {
        self.excluded.iter().any(|pattern| pattern.matches(namespace))
    }
}

fn patterns(names: &[String], pointer: &str) -> Result<Vec<WildMatch>, Problem> {
    let pattern = |(index, name): (usize, &String)| {
        if !names::is_dns_label(&name.replace('*', "a")) {
            let message = format!("{name:?} is not a namespace or a pattern such as team-*");
            return Err(Problem::new(format!("{pointer}/{index}"), message));
        }
        Ok(WildMatch::new(name))
    };
    names.iter().enumerate().map(pattern).collect()
}

/// Whether one name can match both patterns.
fn patterns_meet(a: &str, b: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
    }
    match (ends(a), ends(b)) {
        (Some((a_start, a_end)), Some((b_start, b_end))) => {
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
        _ => WildMatch::new(a).matches(b) || WildMatch::new(b).matches(a),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rule::for_test;

    #[test]
    fn bounds_come_before_selection() {
        let rule = for_test(
            "{plugin: p, match: [{apiVersion: v1, kind: Service, namespaces: [shop, team-*], excludeNamespaces: [team-x], \
             labelSelector: dns, when: object.spec.public}]}",
        );
        let fit = |kind, namespace: Option<&str>, labels, spec| {
            rule.fit(&Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "labels": labels}, "spec": spec})))
        };
        let (dns, public) = (|| json!({"dns": ""}), || json!({"public": true}));
        assert_eq!(fit("Service", Some("team-a"), dns(), public()), Fit::Selected);
        assert_eq!(fit("Service", Some("team-x"), dns(), public()), Fit::Outside);
        assert_eq!(fit("Service", Some("shops"), dns(), public()), Fit::Outside);
        assert_eq!(fit("Service", None, dns(), public()), Fit::Outside);
        assert_eq!(fit("Pod", Some("shop"), dns(), public()), Fit::Outside);
        assert_eq!(fit("Service", Some("shop"), json!({}), json!({})), Fit::Unselected);
        assert_eq!(fit("Service", Some("shop"), dns(), json!({"public": false})), Fit::Unselected);
        assert!(matches!(fit("Service", Some("shop"), dns(), json!({})), Fit::Unknown(why) if why.contains("public")));
        assert!(matches!(fit("Service", Some("shop"), dns(), json!({"public": "yes"})), Fit::Unknown(_)));
    }

    #[test]
    fn rules_collide_only_where_their_bounds_can_overlap() {
        let rule = |bounds| for_test(&format!("{{plugin: p, match: [{{apiVersion: v1, kind: Pod, {bounds}}}]}}"));
        for (a, b, collide) in [
            ("", "", true),
            ("labelSelector: a", "labelSelector: '!a'", true),
            ("namespaces: [a]", "", true),
            ("namespaces: [a]", "namespaces: [b]", false),
            ("namespaces: [mla]", "excludeNamespaces: [mla]", false),
            ("namespaces: [team-a*]", "excludeNamespaces: [team-*]", false),
            ("namespaces: [team-*]", "excludeNamespaces: [team-a*]", true),
            ("namespaces: [team-*]", "namespaces: ['*-prod']", true),
            ("namespaces: [team-*]", "namespaces: [app-*]", false),
            ("namespaces: [team-*]", "namespaces: [team-a]", true),
        ] {
            assert_eq!(rule(a).may_overlap(&rule(b)), collide, "{a} / {b}");
            assert_eq!(rule(b).may_overlap(&rule(a)), collide, "{b} / {a}");
        }
    }
}
