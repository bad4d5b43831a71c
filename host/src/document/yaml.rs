//! Bytes to YAML documents that remember their lines.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::Parser;
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};

use super::problem::{Diagnostic, Origin, child};

const MAX_DEPTH: usize = 48;
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 << 20;
/// Each value is indexed by its whole path, so long keys would multiply.
const MAX_PATH_BYTES: usize = 2048;

#[derive(Clone)]
pub struct Document {
    pub value: Value,
    pub origin: Origin,
}

/// Splits a file into its non-empty documents. The items of a list count as documents.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Diagnostic> {
    // A BOM selects UTF-16, which PowerShell writes. Other encodings pass in comments only.
    let (text, _, lossy) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined with `cat` each bring their BOM.
    let text = text.replace("\n\u{feff}", "\n");
    if let Some(line) = line_of_a_tag(&text) {
        return Err(Diagnostic::new(
            file,
            Some(line),
            "YAML reads a ! that begins a value as a tag, and drops it; put the value in quotes",
        ));
    }
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let roots: Vec<Spanned<Node>> =
        serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| syntax_fault(file, &text, &error))?;
    let mut documents = Vec::new();
    for root in roots.into_iter().flat_map(items) {
        let mut reader = Reader { file, text: &text, lossy, lines: HashMap::new(), spellings: HashMap::new() };
        let line = root.referenced.line();
        let value = reader.read(root, String::new(), line)?;
        if !value.is_null() {
            let origin =
                Origin { file: file.to_owned(), lines: Arc::new(reader.lines), spellings: Arc::new(reader.spellings) };
            documents.push(Document { value, origin });
        }
    }
    Ok(documents)
}

/// `when: ! x` would otherwise select the very objects that it rules out.
fn line_of_a_tag(text: &str) -> Option<u64> {
    let mut events = Parser::new_from_str(text).map_while(Result::ok).take(MAX_NODES * 2);
    let (_, span) = events.find(|(event, _)| event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()))?;
    Some(span.start.line() as u64)
}

/// The parser blames invisible characters on the lines around them.
fn syntax_fault(file: &str, text: &str, error: &serde_saphyr::Error) -> Diagnostic {
    let (line, message) = (error.location().map(|location| location.line()), explain(error));
    let near = |offset: i64, has: fn(&str) -> bool| {
        let number = line?.checked_add_signed(offset)?;
        text.lines().nth(number.checked_sub(1)? as usize).is_some_and(has).then_some(number)
    };
    let around = |has| [0, 1, -1].into_iter().find_map(|offset| near(offset, has));
    let (line, message) = if let Some(line) = around(|text| text.contains('\u{a0}')) {
        (Some(line), format!("{message}; this line has a no-break space, which YAML does not take for a space"))
    } else if let Some(line) =
        around(|text| text.trim_start_matches(' ').starts_with('\t')).filter(|_| message.contains("tab"))
    {
        (Some(line), "not valid YAML: indent with spaces, not tabs".to_owned())
    } else if near(0, |text| text.contains("when: ")).is_some() {
        (line, format!("{message}; put the whole condition in quotes"))
    } else {
        (line, message)
    };
    Diagnostic::new(file, line, message)
}

fn explain(error: &serde_saphyr::Error) -> String {
    match error {
        serde_saphyr::Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("nested more than {MAX_DEPTH} levels deep, which is the limit")
        }
        serde_saphyr::Error::Budget {
            breach: BudgetBreach::Nodes { .. } | BudgetBreach::ScalarBytes { .. }, ..
        } => {
            format!(
                "over the limit of {MAX_NODES} values or {} MiB of text, with aliases expanded",
                MAX_TEXT_BYTES >> 20
            )
        }
        _ => format!("not valid YAML: {}", UserMessageFormatter.format_message(error)),
    }
}

/// Unwraps a JSON array of rules, or a `kind: List`.
fn items(root: Spanned<Node>) -> Vec<Spanned<Node>> {
    let is_list_kind = |(key, value): &Entry| key.value.is("kind") && value.value.is("List");
    match root.value {
        Node::List(items) => items,
        Node::Map(entries) if entries.iter().any(is_list_kind) => {
            entries.into_iter().filter(|(key, _)| key.value.is("items")).flat_map(|(_, list)| items(list)).collect()
        }
        _ => vec![root],
    }
}

struct Reader<'a> {
    file: &'a str,
    text: &'a str,
    lossy: bool,
    lines: HashMap<String, u64>,
    spellings: HashMap<String, String>,
}

impl Reader<'_> {
    fn read(&mut self, node: Spanned<Node>, pointer: String, line: u64) -> Result<Value, Diagnostic> {
        if pointer.len() > MAX_PATH_BYTES {
            return Err(
                self.fault(line, &format!("the keys that lead here are over the limit of {MAX_PATH_BYTES} bytes"))
            );
        }
        let value = match node.value {
            Node::Scalar(ref scalar) => {
                let spelling = self.spelling(&node, scalar)?;
                if !scalar.is_string() && spelling != scalar.to_string().as_str() {
                    self.spellings.insert(pointer.clone(), spelling);
                }
                scalar.clone()
            }
            Node::List(items) => {
                let read_item = |(index, item): (usize, Spanned<Node>)| {
                    let line = item.referenced.line();
                    self.read(item, child(&pointer, index), line)
                };
                items.into_iter().enumerate().map(read_item).collect::<Result<_, _>>()?
            }
            Node::Map(entries) => {
                let mut map = serde_json::Map::new();
                for (key, value) in entries {
                    let line = key.referenced.line();
                    let Node::Scalar(scalar) = &key.value else {
                        return Err(
                            self.fault(line, "YAML reads a value that begins with {{ as a mapping; put it in quotes")
                        );
                    };
                    let key = self.spelling(&key, scalar)?;
                    let value = self.read(value, child(&pointer, &key), line)?;
                    if map.insert(key, value).is_some() {
                        return Err(self.fault(line, "this key is given twice"));
                    }
                }
                Value::Object(map)
            }
        };
        self.lines.insert(pointer, line);
        Ok(value)
    }

    /// A scalar as text, so that `1.10` is not taken for `1.1`.
    fn spelling(&self, node: &Spanned<Node>, scalar: &Value) -> Result<String, Diagnostic> {
        if let Value::String(text) = scalar {
            if self.lossy && text.contains(char::REPLACEMENT_CHARACTER) {
                return Err(self.fault(node.defined.line(), "this is not UTF-8 text; save the file as UTF-8"));
            }
            return Ok(text.clone());
        }
        let span = node.defined.span();
        let range = span.byte_offset().zip(span.byte_len()).map(|(start, len)| start as usize..(start + len) as usize);
        Ok(range.and_then(|range| self.text.get(range)).map_or_else(|| scalar.to_string(), str::to_owned))
    }

    fn fault(&self, line: u64, message: &str) -> Diagnostic {
        Diagnostic::new(self.file, Some(line), message)
    }
}

type Entry = (Spanned<Node>, Spanned<Node>);

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<Entry>),
}

impl Node {
    fn is(&self, text: &str) -> bool {
        matches!(self, Self::Scalar(scalar) if scalar == text)
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident($scalar:ty)),*) => {$(
        fn $method<E: de::Error>(self, scalar: $scalar) -> Result<Node, E> {
            Ok(Node::Scalar(scalar.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut seq: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
