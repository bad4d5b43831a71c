//! CEL over `object`, and over the values that a login or a plugin supplies.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr, IdedExpr};
use cel::{Context, Env};
use serde_json::Value;

use super::lint;
use super::meter::{self, Meter};
use crate::object::Object;
use crate::pace::Pace;
use crate::text;

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 32;
const PARSER_STACK_BYTES: usize = 64 << 20;

const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "type", "uint"];

/// Listed so that a typo is found at load. `format` is left out: its output has no bound.
#[rustfmt::skip]
const FUNCTIONS: [&str; 42] = [
    "bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint",
    "contains", "endsWith", "matches", "size", "startsWith",
    "charAt", "indexOf", "join", "lastIndexOf", "lowerAscii", "replace", "split", "substring", "trim", "upperAscii",
    "hasValue", "none", "of", "ofNonZeroValue", "or", "orValue", "value",
    "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours", "getMilliseconds",
    "getMinutes", "getMonth", "getSeconds",
];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the string extension adds only new names");
    Arc::new(env)
});

#[derive(Debug, Clone)]
pub struct Expression {
    source: String,
    metered: Arc<IdedExpr>,
    /// For one as plain as `object.metadata.name`, which needs no interpreter if it leads to a string.
    path: Option<Vec<String>>,
    /// The variables that it names.
    named: BTreeSet<String>,
    reads_only_metadata: bool,
    mistake: Option<String>,
    unknown_field: Option<String>,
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

/// The fields that a metadata watch delivers.
const HEAD: [&str; 3] = ["apiVersion", "kind", "metadata"];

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
        let mut analysis = Analysis {
            known,
            named: BTreeSet::new(),
            variables: Vec::new(),
            reads_only_metadata: true,
            mistake: None,
            unknown_field: None,
        };
        analysis.visit(&mut tree, 0).map_err(|why| format!("`{shown}` {why}"))?;
        Ok(Self {
            source: source.to_owned(),
            metered: Arc::new(tree),
            path,
            named: analysis.named,
            reads_only_metadata: analysis.reads_only_metadata,
            mistake: analysis.mistake.map(|why| format!("`{shown}` {why}")),
            unknown_field: analysis.unknown_field.map(|why| format!("`{shown}` {why}")),
        })
    }

    pub fn reads_only_metadata(&self) -> bool {
        self.reads_only_metadata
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
            context.add_variable_from_value("object", scope.value(self.reads_only_metadata));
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
        _ => text::printable(&error.to_string(), 200),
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

/// One pass over a parsed expression: checks its names, notes what it reads, and adds the meter.
struct Analysis<'a> {
    known: &'a [&'a str],
    named: BTreeSet<String>,
    /// Those of the comprehensions around the node.
    variables: Vec<String>,
    reads_only_metadata: bool,
    mistake: Option<String>,
    unknown_field: Option<String>,
}

impl Analysis<'_> {
    fn visit(&mut self, node: &mut IdedExpr, depth: u16) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} levels deep, which is the limit"));
        }
        let depth = depth + 1;
        self.mistake = self.mistake.take().or_else(|| lint::mistake(&node.expr));
        self.unknown_field = self.unknown_field.take().or_else(|| lint::unknown_metadata(&node.expr));
        match &mut node.expr {
            Expr::Select(select) if is_object(&select.operand) && HEAD.contains(&select.field.as_str()) => {
                self.name("object")?
            }
            Expr::Select(select) => self.visit(&mut select.operand, depth)?,
            Expr::Ident(name) if name == "object" => {
                self.reads_only_metadata = false;
                self.name(name)?;
            }
            Expr::Ident(name) if TYPES.contains(&name.as_str()) || self.variables.contains(name) => {}
            Expr::Ident(name) => self.name(name)?,
            Expr::Call(call) => {
                let name = call.func_name.as_str();
                if name.starts_with(|c: char| c.is_ascii_alphabetic()) && !FUNCTIONS.contains(&name) {
                    let hint = text::nearest(name, FUNCTIONS).map(|nearest| format!("; did you mean `{nearest}`?"));
                    return Err(format!("calls `{name}`, which is unknown{}", hint.unwrap_or_default()));
                }
                for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
                    self.visit(operand, depth)?;
                }
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth)?;
                let outer = self.variables.len();
                self.variables
                    .extend([each.iter_var.clone(), each.accu_var.clone()].into_iter().chain(each.iter_var2.clone()));
                for part in [&mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                    self.visit(part, depth)?;
                }
                self.variables.truncate(outer);
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.visit(element, depth))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key, depth)?;
                        self.visit(&mut entry.value, depth)?;
                    }
                }
            }
            Expr::Literal(_) => {}
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("builds a message type, which is not supported".to_owned());
            }
        }
        meter::charge_operands(&mut node.expr);
        Ok(())
    }

    fn name(&mut self, name: &str) -> Result<(), String> {
        match self.known {
            known if known.contains(&name) => {
                self.named.insert(name.to_owned());
                Ok(())
            }
            [only] => Err(format!("names `{name}`, but the only variable is `{only}`")),
            known => Err(format!("names `{name}`, but the variables are `{}`", known.join("`, `"))),
        }
    }
}

fn path_of(node: &IdedExpr) -> Option<Vec<String>> {
    match &node.expr {
        Expr::Select(select) if !select.test => Some([path_of(&select.operand)?, vec![select.field.clone()]].concat()),
        _ => is_object(node).then(Vec::new),
    }
}

fn is_object(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == "object")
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

    #[test]
    fn knows_when_metadata_is_enough() {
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
