//! CEL over `object`, and over the values that a login or a plugin supplies.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cel::Context;
use cel::common::ast::IdedExpr;
use serde_json::Value;

use super::analysis::{Analysis, MAX_DEPTH, path_of};
use super::library::{ENV, budget};
use super::meter;
use super::scope::{Scope, TARGET};
use crate::object::Extent;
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

    /// Why Kubernetes would refuse it, or might give it another value.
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
        scope.bind(&self.named, self.reads_only_metadata(), &mut context)?;
        meter::install(&mut context)?;
        budget::begin(!scope.pace.is_some_and(Pace::is_limited));
        // The interpreter runs on other people's data, inside a task that other rules share.
        let result = catch_unwind(AssertUnwindSafe(|| context.resolve(&self.metered)));
        // `||` and `exists` swallow errors, so only this tells whether the limit was hit.
        budget::check()?;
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
