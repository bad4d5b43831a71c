//! CEL over `object`, and over the values that a login or a plugin supplies.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cel::Context;
use cel::common::ast::IdedExpr;
use serde_json::Value;

use super::analysis::{Analysis, HEAD, MAX_DEPTH, path_of};
use super::library::ENV;
use super::meter::Meter;
use crate::object::{Extent, Object};
use crate::pace::Pace;
use crate::text;

const MAX_BYTES: usize = 4096;
const PARSER_STACK_BYTES: usize = 64 << 20;

#[derive(Debug, Clone)]
pub struct Expression {
    source: String,
    metered: Arc<IdedExpr>,
    /// For one as plain as `object.metadata.name`, which needs no interpreter if it leads to a string.
    path: Option<Vec<String>>,
    /// The variables that it names.
    named: BTreeSet<String>,
    extent: Extent,
    mistake: Option<String>,
    unknown_field: Option<String>,
    warning: Option<String>,
}

/// The values of variables other than `object`.
pub type Variables = serde_json::Map<String, Value>;

/// An object, converted for CEL at most once however many expressions read it.
pub struct Scope<'a> {
    pub object: &'a Object,
    resource_id: Option<&'a str>,
    variables: Option<&'a Variables>,
    pace: Option<&'a Pace>,
    head: OnceCell<cel::Value>,
    whole: OnceCell<cel::Value>,
}

impl<'a> Scope<'a> {
    pub fn new(object: &'a Object) -> Self {
        Self { object, resource_id: None, variables: None, pace: None, head: OnceCell::new(), whole: OnceCell::new() }
    }

    pub fn with(self, variables: &'a Variables) -> Self {
        Self { variables: Some(variables), ..self }
    }

    pub fn paced(self, pace: &'a Pace) -> Self {
        Self { pace: Some(pace), ..self }
    }

    pub fn for_resource(self, resource_id: Option<&'a str>) -> Self {
        Self { resource_id, ..self }
    }

    fn value(&self, only_metadata: bool) -> cel::Value {
        let json = self.object.json();
        if !only_metadata {
            return self.whole.get_or_init(|| to_cel(json)).clone();
        }
        self.head.get_or_init(|| to_cel_map(HEAD.iter().map(|key| (*key, &json[key])))).clone()
    }
}

/// The variables that describe an attempt's target.
pub(super) const TARGET: [&str; 2] = ["object", "resource"];

impl Expression {
    pub fn parse(source: &str) -> Result<Self, String> {
        Self::parse_over(source, &["object"])
    }

    pub fn parse_condition(source: &str) -> Result<Self, String> {
        if source.trim_start().starts_with("{{") {
            return Err("write the condition without {{ }}".to_owned());
        }
        Self::parse(source)
    }

    /// Refuses any variable but these.
    pub fn parse_over(source: &str, variables: &[&str]) -> Result<Self, String> {
        let source = source.trim();
        if source.len() > MAX_BYTES {
            return Err(format!("a CEL expression may have at most {MAX_BYTES} bytes"));
        }
        // The parser's depth limit misses chains such as `a.b.c…`, on which it recurses for each link.
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parsing = parser.spawn_scoped(scope, || Self::parse_here(source, variables));
            parsing
                .map_err(|error| format!("cannot start the CEL parser: {error}"))?
                .join()
                .map_err(|_| "not valid CEL")?
        })
    }

    fn parse_here(source: &str, known: &[&str]) -> Result<Self, String> {
        let shown = text::printable(source, 120);
        let mut tree = ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|errors| {
            let first = errors.errors.first().map(|error| text::printable(&error.msg, 160));
            format!("`{shown}` is not valid CEL: {}", first.unwrap_or_default())
        })?;
        let path = path_of(&tree);
        let analysis = Analysis::of(&mut tree, known).map_err(|why| format!("`{shown}` {why}"))?;
        Ok(Self {
            source: source.to_owned(),
            metered: Arc::new(tree),
            path,
            named: analysis.named,
            extent: analysis.extent,
            mistake: analysis.mistake.map(|why| format!("`{shown}` {why}")),
            unknown_field: analysis.unknown_field.map(|why| format!("`{shown}` {why}")),
            warning: analysis.warning.map(|why| format!("`{shown}` {why}")),
        })
    }

    pub fn reads_only_metadata(&self) -> bool {
        self.extent < Extent::Whole
    }

    /// How much of `object` it may read.
    pub(super) fn extent(&self) -> Extent {
        self.extent
    }

    /// The variables that it names, and that the host does not know by itself.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(String::as_str).filter(|name| !TARGET.contains(name))
    }

    pub(super) fn names(&self, variable: &str) -> bool {
        self.named.contains(variable)
    }

    /// Why a rule should not load with it. It still parses, because a ledger may hold it.
    pub fn mistake(&self) -> Option<&str> {
        self.mistake.as_deref()
    }

    /// A template that reads such a field stalls and says so. A condition would only protect nothing.
    pub fn mistake_in_a_condition(&self) -> Option<&str> {
        self.mistake().or(self.unknown_field.as_deref())
    }

    /// Why Kubernetes would refuse it, although it works here.
    pub(super) fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// The value as JSON. An empty optional is null.
    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value, String> {
        let follow = |path: &Vec<String>| path.iter().try_fold(scope.object.json(), |json, field| json.get(field));
        match self.path.as_ref().and_then(follow) {
            Some(text @ Value::String(_)) => Ok(text.clone()),
            _ => scope.pace.map_or_else(|| self.interpret(scope), |pace| pace.run(|| self.interpret(scope))),
        }
    }

    /// The value of a condition.
    pub fn decide(&self, scope: &Scope<'_>) -> Result<bool, String> {
        let value = self.evaluate(scope).map_err(|error| format!("`{self}` failed: {error}"))?;
        value.as_bool().ok_or_else(|| format!("`{self}` is neither true nor false"))
    }

    fn interpret(&self, scope: &Scope<'_>) -> Result<Value, String> {
        let mut context = Context::with_env(ENV.clone());
        if self.named.contains("object") {
            context.add_variable_from_value("object", scope.value(self.reads_only_metadata()));
        }
        if self.names("resource") {
            let id = Value::from(scope.resource_id.ok_or("there is no `resource` here")?);
            context.add_variable_from_value("resource", to_cel_map([("id", &id)].into_iter()));
        }
        for name in self.variables() {
            let value =
                scope.variables.and_then(|all| all.get(name)).ok_or_else(|| format!("there is no `{name}` here"))?;
            context.add_variable_from_value(name, to_cel(value));
        }
        let meter = Meter::install(&mut context)?;
        // The interpreter runs on other people's data, inside a task that other rules share.
        let result = catch_unwind(AssertUnwindSafe(|| context.resolve(&self.metered)));
        meter.check()?;
        let value = result.map_err(|_| "the CEL interpreter failed")?.map_err(|error| describe(&error))?;
        let value = match <&cel::objects::OptionalValue>::try_from(&value) {
            Ok(optional) => optional.value().unwrap_or(&cel::Value::Null),
            Err(_) => &value,
        };
        value.json().map_err(|_| "its value has no JSON form".to_owned())
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::printable(&self.source, 200))
    }
}

fn describe(error: &cel::ExecutionError) -> String {
    match error {
        cel::ExecutionError::NoSuchKey(key) => format!("there is no `{}`", text::printable(key, 100)),
        // The mark of a function that replaces one of the interpreter's.
        _ => text::printable(&error.to_string().replacen("'@", "'", 1), 200),
    }
}

/// Whole numbers become `int`, as in Kubernetes. The crate's own conversion would make them `uint`.
fn to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            // As a float, a backend's large id would be rounded to another.
            let whole = number.as_i64().map(cel::Value::Int).or(number.as_u64().map(cel::Value::UInt));
            whole.unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default()))
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => to_cel_map(fields.iter().map(|(key, value)| (key.as_str(), value))),
    }
}

fn to_cel_map<'a>(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> cel::Value {
    fields.map(|(key, value)| (key.to_owned(), to_cel(value))).collect::<std::collections::HashMap<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate(source: &str) -> Result<Value, String> {
        let object = Object::new(json!({
            "kind": "Thing",
            "metadata": {"name": "A-b", "labels": {"x.io/a": "1"}},
            "spec": {"replicas": 2, "many": (0..2000).collect::<Vec<_>>(), "long": "x".repeat(100_000)},
        }));
        Expression::parse(source)?.evaluate(&Scope::new(&object))
    }

    #[test]
    fn everyday_expressions() {
        for (source, expected) in [
            ("object.spec.replicas + 1", json!(3)),
            ("object.metadata.name.lowerAscii().replace('-', '_')", json!("a_b")),
            ("object.metadata.name.split('-').join('.')", json!("A.b")),
            ("has(object.metadata.annotations) && 'k' in object.metadata.annotations", json!(false)),
            ("object.metadata.?annotations[?'k'].orValue('none')", json!("none")),
            ("object.metadata.name", json!("A-b")),
            ("has(object.metadata.name)", json!(true)),
            ("object.spec.replicas", json!(2)),
            ("object.metadata.?name", json!("A-b")),
            ("object.metadata.?nothing", json!(null)),
            ("optional.of(1).hasValue() && type(object.kind) == string", json!(true)),
            ("object.metadata.labels.exists(k, k.matches('^x'))", json!(true)),
            ("object.spec.many.filter(n, n >= 0).map(n, n * 2).size()", json!(2000)),
            ("object.spec.many.all(n, n < 2000) ? {'a': [1]} : {}", json!({"a": [1]})),
            ("object.spec.missing == 1 || true", json!(true)),
        ] {
            assert_eq!(evaluate(source), Ok(expected), "{source}");
        }
    }

    /// The end-to-end tests compare the libraries with an API server's. These results have no counterpart there.
    #[test]
    fn library_values_have_a_json_form() {
        for (source, expected) in [
            ("[ip('::01'), cidr('10.0.0.1/8').masked()]", json!(["::1", "10.0.0.0/8"])),
            ("[url('https://a/b c'), url('/a')]", json!(["https://a/b c", "/a"])),
            ("[quantity('1Ki').add(1), quantity('-5m'), quantity('2k')]", json!(["1025", "-0.005", "2000"])),
            ("semver('v1.2', true)", json!("1.2.0")),
            ("quantity('-1').sign()", json!(-1)),
            ("{'b': 1, 'c': 2, 'a': 3}.transformList(k, v, k)", json!(["a", "b", "c"])),
            ("object.spec.many.indexOf(1999)", json!(1999)),
            ("['a'].all(sets, sets.contains('a'))", json!(true)),
        ] {
            assert_eq!(evaluate(source), Ok(expected), "{source}");
        }
    }

    #[test]
    fn failures_name_their_cause() {
        for (source, expected) in [
            ("object.kind.lowerAscci()", "calls `lowerAscci`, which is unknown; did you mean `lowerAscii`?"),
            ("sets.contain([1], [1])", "calls `sets.contain`, which is unknown; did you mean `sets.contains`?"),
            ("format.dns1123Label()", "calls `format.dns1123Label`, which is unknown"),
            ("[1].all(i, n, n.isEven())", "calls `isEven`, which is unknown"),
            ("objekt.size()", "names `objekt`"),
            ("object.kind.isURL()", "calls `isURL` in a way that it does not have; write isURL(_)"),
            ("object.kind.findAll()", "write _.findAll(_) or _.findAll(_, _)"),
            ("[1].all(a, a, true)", "need different names"),
            ("quantity('1e999999999')", "is not a quantity"),
            ("'%.999999999f'.format([1.0])", "precision"),
            ("object.spec.replicas.matches('a')", "'matches'"),
        ] {
            let failure = evaluate(source).unwrap_err();
            assert!(failure.contains(expected), "{failure}");
        }
    }

    #[test]
    fn knows_when_metadata_is_enough() {
        for (source, extent) in [
            ("object.kind + object.metadata.name + object.metadata.?labels.a.orValue('')", Extent::Outline),
            ("has(object.metadata.managedFields)", Extent::Metadata),
            ("object.metadata.?managedFields.hasValue()", Extent::Metadata),
            ("object.metadata['managed' + 'Fields']", Extent::Metadata),
            ("[object.spec, object.metadata]", Extent::Whole),
        ] {
            assert_eq!(Expression::parse(source).unwrap().extent(), extent, "{source}");
        }
        let only_metadata = |source| Expression::parse(source).unwrap().reads_only_metadata();
        assert!(only_metadata("object.kind == 'A' && object.metadata.?labels[?'a'].hasValue()"));
        for source in [
            "has(object.spec)",
            "object['spec'].a",
            "object.?spec.hasValue()",
            "[object].exists(o, o.spec.a)",
            "size(object) > 3",
        ] {
            assert!(!only_metadata(source), "{source}");
        }
    }

    #[test]
    fn costly_expressions_are_stopped() {
        let doubling = format!("[object.spec.long]{}", ".map(s, s + s)".repeat(25));
        let nesting = format!("[object.spec.many]{}", ".map(l, [l, l, l, l])".repeat(20));
        for source in [
            "object.spec.many.all(a, object.spec.many.all(b, object.spec.many.all(c, true)))",
            "object.spec.many.exists(a, object.spec.many.exists(b, false)) || true",
            "object.spec.long.replace('x', object.spec.long)",
            "object.spec.many.all(n, !'a'.matches('b{100}'))",
            "object.spec.many.all(i, a, object.spec.many.all(j, b, true))",
            "object.spec.many.transformMap(i, n, object.spec.long)",
            "object.spec.many.all(n, object.spec.many.sum() > 0)",
            "object.spec.many.all(n, 'a'.find('b{100}') == '')",
            "object.spec.long.findAll('.*y|x')",
            "object.spec.many.distinct()",
            "sets.intersects(object.spec.many, object.spec.many)",
            "lists.range(900000).size()",
            "object.spec.many.map(n, '%s'.format([object.spec.long]).size())",
            "[url('/?' + object.spec.long)].all(u, object.spec.many.all(n, !has(u.getQuery().a)))",
            "[semver('1.0.0-' + object.spec.long)].all(v, object.spec.many.all(n, v == v))",
            &doubling,
            &nesting,
        ] {
            assert!(evaluate(source).unwrap_err().contains("cost limit"), "{source}");
        }
    }

    #[test]
    fn the_deepest_expression_that_loads_fits_an_ordinary_stack() {
        assert_eq!(evaluate(&format!("1{}", " + 1".repeat(MAX_DEPTH.into()))), Ok(json!(MAX_DEPTH + 1)));
        assert!(evaluate(&format!("1{}", " + 1".repeat(usize::from(MAX_DEPTH) + 1))).unwrap_err().contains("nested"));
    }

    #[test]
    fn deep_or_long_expressions_are_refused() {
        let brackets = format!("{}1{}", "(".repeat(2000), ")".repeat(2000));
        let chains =
            ["+1", ".a", "[0]", ".f()", "?1:1"].map(|link| format!("object{}", link.repeat(4000 / link.len())));
        for source in chains.iter().chain([&brackets, &"1 ".repeat(3000)]) {
            assert!(Expression::parse(source).is_err(), "{}", &source[..20]);
        }
    }
}
