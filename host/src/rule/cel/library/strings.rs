//! Functions on text. Positions count characters, not bytes.

use super::registry::{Declared, Form, Registry, Text, functions};

pub fn declare(registry: &mut Registry) -> Declared {
    registry.env.add_extension(cel::extensions::strings)?;
    registry.allow("strings.quote", Form::function(1));
    functions! { registry;
        method "@indexOf"(text: Text, part: Text) => index_of(&text, &part, 0)?;
        method "@indexOf"(text: Text, part: Text, from: i64) => index_of(&text, &part, from)?;
        method "@lastIndexOf"(text: Text, part: Text) => position(&text, text.rfind(part.as_str()));
        method "@lastIndexOf"(text: Text, part: Text, from: i64) => last_index_of(&text, &part, from)?;
    }
    Ok(())
}

fn index_of(text: &str, part: &str, from: i64) -> Result<i64, String> {
    Ok(match byte_offset(text, from)? {
        start if part.is_empty() => position(text, start.or(Some(text.len()))),
        start => position(text, start.and_then(|start| Some(start + text[start..].find(part)?))),
    })
}

/// The last match that begins at or before `from`.
fn last_index_of(text: &str, part: &str, from: i64) -> Result<i64, String> {
    Ok(match byte_offset(text, from)? {
        start if part.is_empty() => position(text, start.or(Some(text.len()))),
        start => {
            position(text, start.and_then(|start| text[..text.floor_char_boundary(start + part.len())].rfind(part)))
        }
    })
}

/// `None` beyond the last character.
fn byte_offset(text: &str, position: i64) -> Result<Option<usize>, String> {
    let position = usize::try_from(position).map_err(|_| format!("index out of range: {position}"))?;
    Ok(text.char_indices().nth(position).map(|(offset, _)| offset))
}

fn position(text: &str, byte_offset: Option<usize>) -> i64 {
    byte_offset.map_or(-1, |offset| text[..offset].chars().count() as i64)
}
