//! `format`, in the version that Kubernetes has. It quotes the text in a list, and groups the digits of `%f`.

use std::fmt::Write;

use cel::Value;

use super::registry::{Declared, List, Registry, Text, functions};

/// The digits are written out, so this bounds the result.
const MAX_PRECISION: usize = 100;

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        method "@format"(pattern: Text, values: List) => format(&pattern, &values)?;
    }
    Ok(())
}

fn format(mut pattern: &str, values: &[Value]) -> Result<String, String> {
    let (mut formatted, mut values) = (String::new(), values.iter());
    while let Some((before, rest)) = pattern.split_once('%') {
        formatted += before;
        let (precision, rest) = precision(rest)?;
        let verb = rest.chars().next().ok_or("the text ends in the middle of a clause")?;
        formatted += &match verb {
            '%' => "%".to_owned(),
            _ => clause(verb, precision, values.next().ok_or("there are more clauses than values")?)?,
        };
        pattern = &rest[verb.len_utf8()..];
    }
    Ok(formatted + pattern)
}

fn precision(clause: &str) -> Result<(usize, &str), String> {
    let Some(rest) = clause.strip_prefix('.') else { return Ok((6, clause)) };
    let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    let precision = digits.parse().ok().filter(|precision| *precision <= MAX_PRECISION);
    Ok((precision.ok_or_else(|| format!("a precision is a number from 0 to {MAX_PRECISION}"))?, rest))
}

fn clause(verb: char, precision: usize, value: &Value) -> Result<String, String> {
    let whole = match value {
        Value::Int(number) => Some((if *number < 0 { "-" } else { "" }, number.unsigned_abs())),
        Value::UInt(number) => Some(("", *number)),
        _ => None,
    };
    Ok(match (verb, value, whole) {
        ('s', ..) => plain(value)?,
        ('X', ..) => clause('x', precision, value)?.to_ascii_uppercase(),
        ('d', _, Some((sign, number))) => format!("{sign}{number}"),
        ('b', _, Some((sign, number))) => format!("{sign}{number:b}"),
        ('o', _, Some((sign, number))) => format!("{sign}{number:o}"),
        ('x', _, Some((sign, number))) => format!("{sign}{number:x}"),
        ('b', Value::Bool(flag), _) => u8::from(*flag).to_string(),
        ('x', Value::String(text), _) => hex::encode(text.as_bytes()),
        ('x', Value::Bytes(bytes), _) => hex::encode(bytes.as_slice()),
        ('f' | 'e', Value::Float(number), _) if !number.is_finite() => number.to_string().replace("inf", "∞"),
        ('f', Value::Float(number), _) => grouped(&format!("{number:.precision$}")),
        // Kubernetes takes the precision of `%e` for a width.
        ('e', Value::Float(number), _) => format!("{:>precision$}", scientific(*number)),
        ('d' | 'b' | 'o' | 'x' | 'f' | 'e', ..) => return Err(format!("%{verb} cannot show {}", value.type_of())),
        _ => return Err(format!("%{verb} is not one of %s, %d, %f, %e, %b, %o, %x and %X")),
    })
}

/// As `%s` shows a value.
fn plain(value: &Value) -> Result<String, String> {
    Ok(match value {
        Value::String(text) => text.to_string(),
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).map_err(|_| "the bytes are not text; use %x")?,
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => shortest(*number),
        Value::Null => "null".to_owned(),
        Value::Duration(span) => format!("{}s", span.as_seconds_f64()),
        Value::Timestamp(time) => {
            let fraction = time.format("%.9f").to_string();
            let zone = time.format("%:z").to_string().replace("+00:00", "Z");
            format!(
                "{}{}{zone}",
                time.format("%Y-%m-%dT%H:%M:%S"),
                fraction.trim_end_matches('0').trim_end_matches('.')
            )
        }
        Value::List(items) => format!("[{}]", items.iter().map(literal).collect::<Result<Vec<_>, _>>()?.join(", ")),
        Value::Map(map) => {
            let entries = map.map.iter().map(|(key, value)| Ok((literal(&key.into())?, literal(value)?)));
            let mut entries = entries.collect::<Result<Vec<_>, String>>()?;
            entries.sort();
            format!(
                "{{{}}}",
                entries.iter().map(|(key, value)| format!("{key}:{value}")).collect::<Vec<_>>().join(", ")
            )
        }
        _ => return Err(format!("%s cannot show {}", value.type_of())),
    })
}

/// As a value is shown within a list or a map.
fn literal(value: &Value) -> Result<String, String> {
    Ok(match value {
        Value::String(text) => quoted(text),
        Value::Bytes(_) => format!("b{}", quoted(&plain(value)?)),
        Value::Float(number) if number.is_finite() => format!("{number:.6}"),
        Value::Float(number) => quoted(&shortest(*number)),
        Value::Duration(_) => format!("duration({})", quoted(&plain(value)?)),
        Value::Timestamp(_) => format!("timestamp({})", quoted(&plain(value)?)),
        _ => plain(value)?,
    })
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        // Rust escapes much the same characters as Go, and also an accent that follows no letter.
        let is_accent = || !c.is_ascii() && format!("a{c}").escape_debug().count() == 2;
        let is_printable = c == '\'' || c.escape_debug().len() == 1 || is_accent();
        _ = match "\x07\x08\x0c\n\r\t\x0b\\\"".find(c) {
            Some(index) => write!(quoted, "\\{}", &"abfnrtv\\\""[index..=index]),
            None if is_printable => write!(quoted, "{c}"),
            None if c.is_ascii() => write!(quoted, "\\x{:02x}", u32::from(c)),
            None if c <= '\u{ffff}' => write!(quoted, "\\u{:04x}", u32::from(c)),
            None => write!(quoted, "\\U{:08x}", u32::from(c)),
        };
    }
    quoted + "\""
}

/// The fewest digits that give the number back, with an exponent if it is very large or small.
fn shortest(number: f64) -> String {
    match split_exponent(&format!("{number:e}")) {
        _ if number.is_infinite() => format!("{}Inf", if number > 0.0 { '+' } else { '-' }),
        (digits, exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

fn scientific(number: f64) -> String {
    let (digits, exponent) = split_exponent(&format!("{number:.6e}"));
    let raised = |c: char| c.to_digit(10).and_then(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit as usize)).unwrap_or('⁻');
    let exponent = format!("{}{:02}", if exponent < 0 { "-" } else { "" }, exponent.abs());
    format!("{digits}×10{}", exponent.chars().map(raised).collect::<String>())
}

fn split_exponent(number: &str) -> (String, i32) {
    let (digits, exponent) = number.split_once('e').unwrap_or((number, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or_default())
}

/// With a comma between thousands.
fn grouped(number: &str) -> String {
    let mut grouped = number.to_owned();
    let (start, point) = (usize::from(number.starts_with('-')), number.find('.').unwrap_or(number.len()));
    (start + 1..point).rev().skip(2).step_by(3).for_each(|place| grouped.insert(place, ','));
    grouped
}
