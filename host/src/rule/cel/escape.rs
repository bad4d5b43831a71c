//! Keeps a template's value from changing the structure of the text around it.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::text;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Escape {
    None,
    UrlHost,
    UrlPart,
    JsonValue,
    JsonString,
    Xml,
}

pub fn is_url(text: &str) -> bool {
    let begins_with = |scheme: &str| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    begins_with("http://") || begins_with("https://")
}

impl Escape {
    /// For a value that follows the literal text `before`, in a template that reads like `sample`.
    pub fn in_document(sample: &str, before: &str) -> Self {
        let sample = sample.trim();
        if is_json(sample) {
            let quotes = before.replace("\\\\", "").replace("\\\"", "").matches('"').count();
            if quotes % 2 == 1 { Self::JsonString } else { Self::JsonValue }
        } else if sample.starts_with('<') && (sample.contains("</") || sample.ends_with("/>")) {
            Self::Xml
        } else {
            Self::None
        }
    }

    /// For a value that follows the expanded text `before`, if that has begun a URL.
    pub fn in_url(before: &str) -> Option<Self> {
        let (_, rest) = is_url(before).then_some(before)?.split_once("://")?;
        Some(if rest.contains(['/', '?', '#']) { Self::UrlPart } else { Self::UrlHost })
    }

    pub fn apply(self, value: Value) -> Result<String, String> {
        let text = match value {
            _ if self == Self::JsonValue => return Ok(value.to_string()),
            Value::String(text) => text,
            Value::Array(_) | Value::Object(_) => {
                return Err("is a list or a mapping, which cannot stand inside text".to_owned());
            }
            scalar => scalar.to_string(),
        };
        match self {
            Self::None | Self::JsonValue => Ok(text),
            Self::JsonString => Ok(text::json_escaped(&text)),
            Self::Xml => {
                let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")];
                Ok(entities.iter().fold(text, |text, (c, entity)| text.replace(*c, entity)))
            }
            _ if ["", ".", ".."].contains(&text.as_str()) => Err(format!("is {text:?}, which may not stand in a URL")),
            // A host is decoded before use, so encoding would not keep `*` from being a wildcard.
            Self::UrlHost if !text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b)) => {
                Err("has characters that may not stand in a host name or port".to_owned())
            }
            Self::UrlHost | Self::UrlPart => Ok(text::url_encoded(&text).to_string()),
        }
    }
}

/// Also true of one document per line, and of an object with a slip that a lenient server forgives.
fn is_json(text: &str) -> bool {
    let opens_an_object = text
        .trim_start_matches(['[', ' ', '\n'])
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with('"'));
    let parses = || serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok());
    opens_an_object || (text.starts_with(['{', '[']) && parses())
}
