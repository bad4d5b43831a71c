//! The functions that an expression may call: CEL's own, and the libraries that Kubernetes adds.

pub mod budget;
mod comprehensions;
mod format;
mod lists;
mod network;
mod quantity;
mod regex;
mod regex_dialect;
mod registry;
mod semver;
mod strings;
mod time;
mod url;

use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr};
use cel::common::types::Kind;
use cel::common::value::Val;
use cel::{DeclarationError, Env, Value};

pub use self::regex_dialect::means_another_thing_in_go;
use self::registry::{Form, Forms, Registry};
pub use self::time::prepare_operand;
use crate::text;

/// The name under which the interpreter knows `format`.
pub const FORMAT: &str = "@format";

/// These load however they are called, and fail only when they run.
#[rustfmt::skip]
const STANDARD: [&str; 42] = [
    "bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint",
    "contains", "endsWith", "matches", "size", "startsWith",
    "charAt", "indexOf", "join", "lastIndexOf", "lowerAscii", "replace", "split", "substring", "trim", "upperAscii",
    "hasValue", "none", "of", "ofNonZeroValue", "or", "orValue", "value",
    "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours", "getMilliseconds",
    "getMinutes", "getMonth", "getSeconds",
];

/// The interpreter's versions of these do less than Kubernetes', and cannot be taken out of it. Ours have an `@` before
/// the name.
const REPLACED: [&str; 4] = ["format", "indexOf", "lastIndexOf", "matches"];

static LIBRARY: LazyLock<(Arc<Env>, Forms)> = LazyLock::new(|| declare().expect("no function is declared twice"));

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| LIBRARY.0.clone());

fn declare() -> Result<(Arc<Env>, Forms), DeclarationError> {
    let mut registry = Registry { env: Env::stdlib(), forms: Forms::new() };
    comprehensions::declare(&mut registry)?;
    format::declare(&mut registry)?;
    lists::declare(&mut registry)?;
    network::declare(&mut registry)?;
    quantity::declare(&mut registry)?;
    regex::declare(&mut registry)?;
    semver::declare(&mut registry)?;
    strings::declare(&mut registry)?;
    time::declare(&mut registry)?;
    url::declare(&mut registry)?;
    Ok((Arc::new(registry.env), registry.forms))
}

/// Points a call at the function that it means, or says why there is none.
pub fn resolve(call: &mut CallExpr, is_variable: impl Fn(&str) -> bool) -> Result<(), String> {
    // Operators, and what macros expand to.
    if !call.func_name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Ok(());
    }
    let forms = &LIBRARY.1;
    let is_known = |name: &str| STANDARD.contains(&name) || forms.contains_key(name);
    if let Some(Expr::Ident(prefix)) = call.target.as_ref().map(|target| &target.expr) {
        // `sets.contains(a, b)` parses as a method of `sets`.
        let qualified = format!("{prefix}.{}", call.func_name);
        let is_qualified = match forms.get(qualified.as_str()) {
            Some(known) => !is_variable(prefix) || known.contains(&Form::function(call.args.len())),
            None => !is_variable(prefix) && !is_known(&call.func_name),
        };
        if is_qualified {
            (call.func_name, call.target) = (qualified, None);
        }
    }
    let name = call.func_name.as_str();
    if !STANDARD.contains(&name) {
        let known = forms.get(name).ok_or_else(|| {
            let nearest = text::nearest(name, STANDARD.into_iter().chain(forms.keys().copied()));
            let hint = nearest.map(|nearest| format!("; did you mean `{nearest}`?"));
            format!("calls `{name}`, which is unknown{}", hint.unwrap_or_default())
        })?;
        if !known.contains(&Form { is_method: call.target.is_some(), arguments: call.args.len() }) {
            let spelt: Vec<_> = known.iter().map(|form| form.spell(name)).collect();
            return Err(format!("calls `{name}` in a way that it does not have; write {}", spelt.join(" or ")));
        }
    }
    if REPLACED.contains(&name) {
        call.func_name.insert(0, '@');
    }
    Ok(())
}

/// The bytes of text that a URL or a version holds, for the meter. Other values have a bounded size.
pub fn text_length(value: &dyn Val) -> usize {
    if value.get_type().kind() != Kind::Opaque {
        return 0;
    }
    let Ok(Value::Opaque(opaque)) = Value::try_from(value) else { return 0 };
    let of_url = opaque.downcast_ref::<url::Url>().map(url::Url::text_length);
    of_url.or_else(|| opaque.downcast_ref::<semver::Semver>().map(semver::Semver::text_length)).unwrap_or(0)
}
