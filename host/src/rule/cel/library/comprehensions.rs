//! Comprehensions over two variables, such as `labels.all(key, value, ...)`.
//!
//! The interpreter has loops over one variable, so each becomes a loop over pairs that names both halves.

use std::collections::HashMap;
use std::sync::Arc;

use cel::Value;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, IdedExpr, ListExpr, LiteralValue, operators};
use cel::objects::{Key, Map};
use cel::parser::{Macro, MacroExprHelper, ParseError};

use super::registry::{Declared, List, Registry, functions};

const RESULT: &str = "@result";
const PAIR: &str = "@pair";

#[derive(Clone, Copy)]
enum Loop {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntry,
}

pub fn declare(registry: &mut Registry) -> Declared {
    let tests =
        [("all", Loop::All), ("exists", Loop::Exists), ("existsOne", Loop::ExistsOne), ("exists_one", Loop::ExistsOne)];
    let transforms =
        [("transformList", Loop::List), ("transformMap", Loop::Map), ("transformMapEntry", Loop::MapEntry)];
    // A transform may have a filter before its last argument.
    let macros = tests.iter().chain(&transforms).map(|each| (each, 3)).chain(transforms.iter().map(|each| (each, 4)));
    for (&(name, kind), arguments) in macros {
        registry.env.add_macro(Macro::receiver(name, arguments, move |helper, range, arguments| {
            expand(kind, helper, range.take().unwrap_or_default(), std::mem::take(arguments)).map(Some)
        }))?;
    }
    functions! { registry;
        function "@pairs"(range: Value) => pairs(&range)?;
        function "@mapOfPairs"(pairs: List) => map_of(pairs.iter().filter_map(as_entry))?;
        function "@mapOfMaps"(maps: List) => merged(&maps)?;
    }
    ["@pairs", "@mapOfPairs", "@mapOfMaps"].into_iter().for_each(|name| registry.hide(name));
    Ok(())
}

fn expand(
    kind: Loop,
    helper: &mut MacroExprHelper<'_>,
    range: IdedExpr,
    mut arguments: Vec<IdedExpr>,
) -> Result<IdedExpr, ParseError> {
    let (key, value) = match [&arguments[0].expr, &arguments[1].expr] {
        [Expr::Ident(key), Expr::Ident(value)] if key != value => (key.clone(), value.clone()),
        _ => return Err(helper.new_error(arguments[0].id, "the two variables need different names, with no dots")),
    };
    let half = |index: i64| call(operators::INDEX, [name(PAIR), integer(index)]);
    let with_both = |body| bind(&key, half(0), bind(&value, half(1), body));
    let body = with_both(arguments.pop().unwrap_or_default());
    let filter = arguments.drain(2..).next().map(with_both);

    let pairs = call("@pairs", [range]);
    let only_if = |test, step| call(operators::CONDITIONAL, [test, step, name(RESULT)]);
    let collect = |pairs, item| {
        let step = call(operators::ADD, [name(RESULT), list(vec![item])]);
        let step = if let Some(filter) = filter { only_if(filter, step) } else { step };
        fold(pairs, list(Vec::new()), boolean(true), step)
    };
    let unless_false = |test| call(operators::NOT_STRICTLY_FALSE, [test]);
    let expanded = match kind {
        Loop::All => {
            fold(pairs, boolean(true), unless_false(name(RESULT)), call(operators::LOGICAL_AND, [name(RESULT), body]))
        }
        Loop::Exists => {
            let goes_on = unless_false(call(operators::LOGICAL_NOT, [name(RESULT)]));
            fold(pairs, boolean(false), goes_on, call(operators::LOGICAL_OR, [name(RESULT), body]))
        }
        Loop::ExistsOne => {
            let step = only_if(body, call(operators::ADD, [name(RESULT), integer(1)]));
            call(operators::EQUALS, [fold(pairs, integer(0), boolean(true), step), integer(1)])
        }
        Loop::List => collect(pairs, body),
        Loop::Map => call("@mapOfPairs", [collect(pairs, list(vec![half(0), body]))]),
        Loop::MapEntry => call("@mapOfMaps", [collect(pairs, body)]),
    };
    Ok(helper.next_expr(expanded.expr))
}

/// Ids only place the parser's errors, and these nodes have none.
fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn name(name: &str) -> IdedExpr {
    node(Expr::Ident(name.to_owned()))
}

fn integer(number: i64) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Int(number.into())))
}

fn boolean(flag: bool) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Boolean(flag.into())))
}

fn list(elements: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::List(ListExpr::new(elements)))
}

fn call<const N: usize>(function: &str, arguments: [IdedExpr; N]) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: arguments.into() }))
}

fn fold(pairs: IdedExpr, start: IdedExpr, goes_on: IdedExpr, step: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: pairs,
        iter_var: PAIR.to_owned(),
        iter_var2: None,
        accu_var: RESULT.to_owned(),
        accu_init: start,
        loop_cond: goes_on,
        loop_step: step,
        result: name(RESULT),
    })))
}

/// CEL names a value by making it the accumulator of a loop over nothing.
fn bind(variable: &str, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: list(Vec::new()),
        iter_var: "@unused".to_owned(),
        iter_var2: None,
        accu_var: variable.to_owned(),
        accu_init: value,
        loop_cond: boolean(false),
        loop_step: boolean(false),
        result: body,
    })))
}

/// A map's come in the order of its keys, so that a template expands alike in each attempt.
fn pairs(range: &Value) -> Result<Vec<Vec<Value>>, String> {
    match range {
        Value::List(items) => {
            Ok((0..).zip(items.iter()).map(|(index, item)| vec![Value::Int(index), item.clone()]).collect())
        }
        Value::Map(map) => {
            let mut entries = Vec::from_iter(map.map.iter());
            entries.sort_by_key(|(key, _)| *key);
            Ok(entries.into_iter().map(|(key, value)| vec![key.into(), value.clone()]).collect())
        }
        other => Err(format!("a comprehension needs a list or a map, not {}", other.type_of())),
    }
}

fn as_entry(pair: &Value) -> Option<(Key, Value)> {
    let Value::List(pair) = pair else { return None };
    Some((pair.first()?.clone().try_into().ok()?, pair.last()?.clone()))
}

fn merged(maps: &[Value]) -> Result<Value, String> {
    let entries = maps.iter().map(|map| match map {
        Value::Map(map) => Ok(map.map.iter().map(|(key, value)| (key.clone(), value.clone()))),
        other => Err(format!("transformMapEntry needs a map for each entry, not {}", other.type_of())),
    });
    map_of(entries.collect::<Result<Vec<_>, _>>()?.into_iter().flatten())
}

fn map_of(entries: impl Iterator<Item = (Key, Value)>) -> Result<Value, String> {
    let mut map = HashMap::new();
    for (key, value) in entries {
        if map.insert(key.clone(), value).is_some() {
            return Err(format!("the key `{key}` comes twice"));
        }
    }
    Ok(Value::Map(Map { map: Arc::new(map) }))
}
