//! Functions on lists, and on lists taken as sets.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::Value;
use cel::objects::OptionalValue;

use super::registry::{Declared, Form, List, Registry, functions};

pub fn declare(registry: &mut Registry) -> Declared {
    registry.env.add_extension(cel::extensions::lists)?;
    for (name, arguments) in
        [("distinct", 0), ("flatten", 0), ("flatten", 1), ("reverse", 0), ("slice", 2), ("sort", 0)]
    {
        registry.allow(name, Form::method(arguments));
    }
    registry.allow("lists.range", Form::function(1));
    // `optMap` and `optFlatMap` expand to these.
    registry.allow("optional.of", Form::function(1));
    registry.allow("optional.none", Form::function(0));
    functions! { registry;
        method "isSorted"(list: List) => is_sorted(&list)?;
        method "sum"(list: List) => sum(&list)?;
        method "min"(list: List) => extreme(&list, Ordering::Less)?;
        method "max"(list: List) => extreme(&list, Ordering::Greater)?;
        method "@indexOf"(list: List, item: Value) => index(list.iter().position(|other| *other == item));
        method "@lastIndexOf"(list: List, item: Value) => index(list.iter().rposition(|other| *other == item));
        method "first"(list: List) => optional(list.first());
        method "last"(list: List) => optional(list.last());
        method "unwrapOpt"(list: List) => present(&list)?;
        function "optional.unwrap"(list: List) => present(&list)?;
        function "sets.contains"(all: List, some: List) => contains(&all, &some);
        function "sets.equivalent"(a: List, b: List) => contains(&a, &b) && contains(&b, &a);
        function "sets.intersects"(a: List, b: List) => a.iter().any(|item| b.contains(item));
    }
    Ok(())
}

fn compare(a: &Value, b: &Value) -> Result<Ordering, String> {
    let order = match (a, b) {
        (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
        (Value::Null, _) => None,
        _ => a.partial_cmp(b),
    };
    order.ok_or_else(|| format!("cannot compare {} with {}", a.type_of(), b.type_of()))
}

fn is_sorted(list: &[Value]) -> Result<bool, String> {
    list.windows(2).try_fold(true, |is_sorted, pair| Ok(is_sorted && compare(&pair[0], &pair[1])?.is_le()))
}

fn extreme(list: &[Value], wanted: Ordering) -> Result<Value, String> {
    let first = list.first().ok_or("the list is empty")?;
    list.iter().try_fold(first, |best, item| Ok(if compare(item, best)? == wanted { item } else { best })).cloned()
}

fn sum(list: &[Value]) -> Result<Value, String> {
    let Some((first, rest)) = list.split_first() else { return Ok(Value::Int(0)) };
    if !matches!(first, Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_)) {
        return Err(format!("takes numbers or durations, not {}", first.type_of()));
    }
    rest.iter().try_fold(first.clone(), |sum, item| sum + item.clone()).map_err(|error| error.to_string())
}

fn index(found: Option<usize>) -> i64 {
    found.map_or(-1, |index| index as i64)
}

fn optional(item: Option<&Value>) -> Value {
    Value::Opaque(Arc::new(item.cloned().map_or_else(OptionalValue::none, OptionalValue::of)))
}

fn present(optionals: &[Value]) -> Result<Vec<Value>, String> {
    let value = |item| <&OptionalValue>::try_from(item).map(|optional| optional.value().cloned()).transpose();
    optionals.iter().filter_map(value).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

fn contains(all: &[Value], some: &[Value]) -> bool {
    some.iter().all(|item| all.contains(item))
}
