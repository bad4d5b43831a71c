//! What expressions evaluate to, and what they may cost.

use serde_json::{Value, json};

use super::analysis::MAX_DEPTH;
use super::{Expression, Scope};
use crate::object::{Extent, Object};
use crate::pace::Pace;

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
        "object.spec.long.substring(0, 2000).findAll('.*(x|z){500}y|x')",
        "object.spec.long.find('.{1000}y')",
        r"lists.range(9).map(n, 'a'.find('\\pL{3000}'))",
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
fn a_search_pays_for_the_matches_that_it_finds() {
    assert_eq!(evaluate("object.spec.long.findAll('x+').size()"), Ok(json!(1)));
    assert_eq!(evaluate("object.spec.long.substring(0, 5000).findAll('x').size()"), Ok(json!(5000)));
}

#[test]
fn only_a_team_pays_for_the_size_of_a_pattern_in_matches() {
    let object = Object::new(json!({"long": "x".repeat(100_000)}));
    let expression = Expression::parse("object.long.matches('^y{1000}')").unwrap();
    let under = |pace| expression.evaluate(&Scope::new(&object).paced(&pace));
    assert_eq!(under(Pace::default()), Ok(json!(false)));
    assert!(under(Pace::limited()).unwrap_err().contains("cost limit"));
}

/// Releases called the interpreter's own versions of the functions that the library replaces.
#[test]
fn what_had_a_value_in_a_release_keeps_it() {
    let mut released = cel::Env::stdlib();
    released.add_extension(cel::extensions::strings).unwrap();
    let released = std::sync::Arc::new(released);
    let patterns = r"^\w+$ \W \d \D$ \s ^\S+$ \bl l\B \<l a\> [\w&&[^a]] [\d-] ^[a[é]] (?x)a\ *#b (?i)É \b{end}";
    let mut calls: Vec<_> = patterns.split(' ').map(|pattern| format!("matches(r'{pattern}')")).collect();
    for (name, part) in ["indexOf", "lastIndexOf"].iter().flat_map(|name| ["", "l", "él"].map(|part| (name, part))) {
        calls.push(format!("{name}('{part}')"));
        calls.extend((0..6).map(|from| format!("{name}('{part}', {from})")));
    }
    let mut compared = 0;
    for text in ["", "a", "élél", "a l", "<l", "٣", "a\u{a0}", "a\u{b}"] {
        for source in calls.iter().map(|call| format!("'{text}'.{call}")) {
            let tree = released.parser().parse(&source).unwrap();
            if let Ok(value) = cel::Context::with_env(released.clone()).resolve(&tree) {
                assert_eq!(evaluate(&source), Ok(value.json().unwrap()), "{source}");
                compared += 1;
            }
        }
    }
    assert!(compared > 250, "{compared}");
}

#[test]
fn a_duration_may_spell_out_its_last_unit() {
    for text in ["120min", "2hours", "7200secs", r"1h60m\n"] {
        assert_eq!(evaluate(&format!("duration('{text}').getHours()")), Ok(json!(2)), "{text}");
    }
}

#[test]
fn the_deepest_expression_that_loads_fits_an_ordinary_stack() {
    assert_eq!(evaluate(&format!("1{}", " + 1".repeat(MAX_DEPTH.into()))), Ok(json!(MAX_DEPTH + 1)));
    assert!(evaluate(&format!("1{}", " + 1".repeat(usize::from(MAX_DEPTH) + 1))).unwrap_err().contains("nested"));
    // Each of these calls becomes two.
    let calls = usize::from(MAX_DEPTH) - 2;
    let nested = format!("{}'1s'{}.getSeconds()", "duration(".repeat(calls), ")".repeat(calls));
    assert_eq!(evaluate(&nested), Ok(json!(1)));
}

#[test]
fn deep_or_long_expressions_are_refused() {
    let brackets = format!("{}1{}", "(".repeat(2000), ")".repeat(2000));
    let chains = ["+1", ".a", "[0]", ".f()", "?1:1"].map(|link| format!("object{}", link.repeat(4000 / link.len())));
    for source in chains.iter().chain([&brackets, &"1 ".repeat(3000)]) {
        assert!(Expression::parse(source).is_err(), "{}", &source[..20]);
    }
}
