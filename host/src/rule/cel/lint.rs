//! Finds expressions that evaluate without an error, and never to what their author meant; and those that
//! Kubernetes would refuse, or read in another way.

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::library;

/// The fields of `metadata`, which no kind can add to.
#[rustfmt::skip]
const METADATA: [&str; 15] = [
    "annotations", "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers", "generateName",
    "generation", "labels", "managedFields", "name", "namespace", "ownerReferences", "resourceVersion", "selfLink", "uid",
];

/// What is wrong with this node itself, if anything.
pub fn mistake(expr: &Expr) -> Option<String> {
    let Expr::Call(call) = expr else { return None };
    let [left, right] = call.args.as_slice() else { return None };
    let other = match (call.func_name.as_str(), &right.expr) {
        (operators::EQUALS | operators::NOT_EQUALS, other) => other,
        (operators::IN, Expr::List(list)) if list.optional_indices.is_empty() => &list.elements.first()?.expr,
        _ => return None,
    };
    (is_optional(&left.expr)? != is_optional(other)?).then(|| {
        "compares an optional with a plain value, and the two are never equal; give the optional a default, as in \
         object.data.?tier.orValue(\"\") == \"gold\""
            .to_owned()
    })
}

/// The complaint about a field of `object.metadata` that no object has.
pub fn unknown_metadata(expr: &Expr) -> Option<String> {
    let Expr::Select(field) = expr else { return None };
    let Expr::Select(metadata) = &field.operand.expr else { return None };
    let is_metadata =
        metadata.field == "metadata" && matches!(&metadata.operand.expr, Expr::Ident(name) if name == "object");
    (is_metadata && !field.test && !METADATA.contains(&field.field.as_str())).then(|| {
        format!(
            "reads metadata.{}, which no object has{}",
            field.field,
            crate::text::nearest_hint(&field.field, METADATA)
        )
    })
}

/// The warning about a call that keeps the meaning which releases gave it.
pub fn other_meaning(expr: &Expr) -> Option<String> {
    let Expr::Call(call) = expr else { return None };
    let warning = match (call.func_name.as_str(), call.args.as_slice()) {
        ("matches", [.., pattern]) if library::means_another_thing_in_go(text_of(pattern)?) => {
            "has a pattern in which \\d, \\s, \\w and \\b know every script, \\< and \\> are a word's edges, and classes \
             nest, here but not in Kubernetes; write out what you mean, as in [0-9]"
        }
        ("indexOf" | "lastIndexOf", [part, _]) if text_of(part)?.is_empty() => {
            "looks for empty text, which is never found beyond the end here, but is in Kubernetes"
        }
        _ => return None,
    };
    Some(warning.to_owned())
}

fn text_of(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

/// The warning about a list or a map that is written with values of several types.
pub fn mixed_literal(expr: &Expr) -> Option<String> {
    let what = if matches!(expr, Expr::List(_)) { "list" } else { "map" };
    members(expr).into_iter().find_map(|members| {
        let mut types = members.into_iter().filter_map(|member| type_of(&member.expr));
        let first = types.next()?;
        let other = types.find(|other| *other != first)?;
        Some(format!(
            "mixes {first} and {other} in one {what}, which works here but not in Kubernetes; write each as dyn(...)"
        ))
    })
}

/// The groups whose members must agree in type: a list's elements, or a map's keys and its values.
fn members(expr: &Expr) -> Vec<Vec<&IdedExpr>> {
    match expr {
        Expr::List(list) => vec![list.elements.iter().collect()],
        Expr::Map(map) => {
            let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => Some((&entry.key, &entry.value)),
                EntryExpr::StructField(_) => None,
            });
            let (keys, values) = entries.unzip();
            vec![keys, values]
        }
        _ => Vec::new(),
    }
}

/// `None` if that cannot be told without running it.
fn type_of(expr: &Expr) -> Option<String> {
    let inner = || {
        let types = members(expr).into_iter().map(|members| type_of(&members.first()?.expr));
        Some(types.collect::<Option<Vec<_>>>()?.join(", "))
    };
    match expr {
        Expr::Literal(literal) => Some(literal.to_val().get_type().name().to_owned()),
        Expr::List(_) => Some(format!("list({})", inner()?)),
        Expr::Map(_) => Some(format!("map({})", inner()?)),
        Expr::Call(call) if ["bool", "bytes", "double", "int", "string", "uint"].contains(&call.func_name.as_str()) => {
            Some(call.func_name.clone())
        }
        _ => None,
    }
}

/// `None` if that cannot be told without running it.
fn is_optional(expr: &Expr) -> Option<bool> {
    match expr {
        Expr::Literal(_) => Some(false),
        Expr::Ident(name) => (name == "object").then_some(false),
        Expr::Select(select) if select.test => Some(false),
        // What is taken from an optional is optional too.
        Expr::Select(select) => is_optional(&select.operand.expr),
        Expr::Call(call) => match call.func_name.as_str() {
            operators::OPT_SELECT | operators::OPT_INDEX | "of" | "ofNonZeroValue" | "none" | "or" => Some(true),
            "first" | "last" => Some(true),
            operators::INDEX => is_optional(&call.args.first()?.expr),
            operators::CONDITIONAL | "dyn" => None,
            _ => Some(false),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::rule::cel::Expression;

    #[test]
    fn only_what_cannot_work_is_a_mistake() {
        for (source, is_mistake) in [
            ("object.data.?tier == 'gold'", true),
            ("true && 'gold' != object.?data.tier", true),
            ("object.data[?'a'] == object.data.b", true),
            ("object.metadata.?labels['a'] in ['b', 'c']", true),
            ("object.spec.items.first() == 'a'", true),
            ("object.metadata.lables.a == 'b'", true),
            ("object.data.?tier.orValue('') == 'gold'", false),
            ("object.data.?tier == optional.of('gold')", false),
            ("object.data.?a == object.data.?b", false),
            ("[object.?a].exists(a, a == optional.none())", false),
            ("object.spec.metadata.anything == 1", false),
        ] {
            assert_eq!(Expression::parse(source).unwrap().mistake_in_a_condition().is_some(), is_mistake, "{source}");
        }
    }
}
