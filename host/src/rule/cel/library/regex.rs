//! Searches with regular expressions, and what they cost.

use regex_automata::meta::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::budget;
use super::regex_dialect::{parse, parse_as_go};
use super::registry::{Declared, Registry, Text, functions, not_a};

/// At worst, a search takes a step for each byte of the text at each position of the pattern.
const STEPS_PER_UNIT: u64 = 256;
/// Compiling takes time for each range of characters, of which a class such as `\pL` has hundreds.
const RANGES_PER_UNIT: u64 = 8;

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        function "@matches"(text: Text, pattern: Text) => matches(&text, &pattern)?;
        method "@matches"(text: Text, pattern: Text) => matches(&text, &pattern)?;
        method "find"(text: Text, pattern: Text) => find_all(&text, &pattern, 1)?.pop().unwrap_or_default();
        method "findAll"(text: Text, pattern: Text) => find_all(&text, &pattern, -1)?;
        method "findAll"(text: Text, pattern: Text, most: i64) => find_all(&text, &pattern, most)?;
    }
    Ok(())
}

/// Released rules rely on the regex crate's reading of a pattern, and on a cost that leaves out the pattern's size.
fn matches(text: &str, source: &str) -> Result<bool, String> {
    let read = |source: &str| parse(source).or_else(|_| parse_as_go(source));
    let pattern = Pattern::compile(source, read, !budget::is_trusted())?;
    pattern.pay_to_search(text)?;
    Ok(pattern.regex.is_match(text))
}

/// A negative `most` means all.
fn find_all(text: &str, source: &str, most: i64) -> Result<Vec<String>, String> {
    let pattern = Pattern::compile(source, parse_as_go, true)?;
    let (mut searches, mut found, mut rest) = (pattern.regex.find_iter(text), Vec::new(), text);
    while found.len() < usize::try_from(most).unwrap_or(usize::MAX) {
        // Even a short match may take a search through all the remaining text.
        pattern.pay_to_search(rest)?;
        let Some(next) = searches.next() else { break };
        found.push(text[next.range()].to_owned());
        rest = &text[next.end()..];
    }
    Ok(found)
}

struct Pattern {
    regex: Regex,
    /// `None` if searches are free.
    positions: Option<u64>,
}

impl Pattern {
    fn compile(source: &str, read: fn(&str) -> Result<Hir, String>, is_charged: bool) -> Result<Self, String> {
        let refusal = |why| format!("{}: {why}", not_a("a regular expression", source));
        let spend = |units| if is_charged { budget::spend(units) } else { Ok(()) };
        spend(source.len() as u64)?;
        let tree = read(source).map_err(refusal)?;
        spend(size(&tree, ranges) / RANGES_PER_UNIT)?;
        let regex = Regex::builder().build_from_hir(&tree).map_err(|_| refusal("it is too large".to_owned()))?;
        Ok(Self { regex, positions: is_charged.then(|| size(&tree, |_| 1)) })
    }

    fn pay_to_search(&self, text: &str) -> Result<(), String> {
        let Some(positions) = self.positions else { return Ok(()) };
        budget::spend(1 + positions.saturating_mul(text.len() as u64) / STEPS_PER_UNIT)
    }
}

/// The size of a pattern with its repetitions written out.
fn size(tree: &Hir, of_class: fn(&Class) -> u64) -> u64 {
    let inner = tree.kind().subs().iter().map(|part| size(part, of_class)).fold(0, u64::saturating_add).max(1);
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Class(class) => of_class(class),
        HirKind::Repetition(repeat) => inner.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into()),
        HirKind::Capture(_) => inner.saturating_add(2),
        _ => inner,
    }
}

fn ranges(class: &Class) -> u64 {
    match class {
        Class::Unicode(class) => class.ranges().len() as u64,
        Class::Bytes(class) => class.ranges().len() as u64,
    }
}
