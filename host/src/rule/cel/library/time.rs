//! Brings the interpreter's functions for time into line with Kubernetes', by preparing their operands.

use std::sync::LazyLock;

use cel::Value;
use cel::common::ast::{CallExpr, Expr};
use regex_automata::meta::Regex;

use super::registry::{Declared, Registry, functions, not_a};

/// The interpreter stops after the last unit that it knows, so `1h 30m` would be an hour. Only what cannot change the
/// meaning may follow, as in `5min`.
static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    let read = "([-+]*[0-9.]+([eE][-+]?[0-9]+)?(ns|us|ms|s|m|h))+";
    let ignored = "(r|our|in|inute|ec|econd)?s?[ \t\r\n]*";
    Regex::new(&format!("^(-?0|{read}{ignored})$")).expect("the pattern is valid")
});

/// Without an argument, these work in UTC.
#[rustfmt::skip]
const GETTERS: [&str; 8] = [
    "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours", "getMinutes", "getMonth",
];

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        function "@wholeDuration"(value: Value) => whole_duration(value)?;
        function "@inUtc"(value: Value) => in_utc(value);
    }
    ["@wholeDuration", "@inUtc"].into_iter().for_each(|name| registry.hide(name));
    Ok(())
}

pub fn prepare_operand(call: &mut CallExpr) {
    let (function, operand) = match (call.func_name.as_str(), call.target.as_deref_mut(), &mut call.args[..]) {
        ("duration", None, [text]) => ("@wholeDuration", text),
        (name, Some(time), []) if GETTERS.contains(&name) => ("@inUtc", time),
        _ => return,
    };
    operand.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: vec![operand.clone()] });
}

fn whole_duration(value: Value) -> Result<Value, String> {
    let Value::String(written) = &value else { return Ok(value) };
    let text = written.replace(['\u{b5}', '\u{3bc}'], "u");
    if DURATION.is_match(&text) { Ok(text.into()) } else { Err(not_a("a duration, such as 1h30m", written)) }
}

fn in_utc(value: Value) -> Value {
    if let Value::Timestamp(time) = value { Value::Timestamp(time.to_utc().fixed_offset()) } else { value }
}
