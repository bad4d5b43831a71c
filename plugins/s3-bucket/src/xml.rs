//! Reads S3's replies.

use percent_encoding::percent_decode_str;
use roxmltree::Node;

pub fn children<'a, 'i>(parent: Node<'a, 'i>, names: &'a [&str]) -> impl Iterator<Item = Node<'a, 'i>> {
    parent.children().filter(|child| names.contains(&child.tag_name().name()))
}

/// Empty if there is no such child.
pub fn text<'a>(parent: Node<'a, '_>, name: &str) -> &'a str {
    parent.children().find(|child| child.tag_name().name() == name).and_then(|child| child.text()).unwrap_or_default()
}

/// A child that holds a key. `root` says whether the server has encoded those, as it was asked to.
pub fn key(root: Node<'_, '_>, parent: Node<'_, '_>, name: &str) -> String {
    let written = text(parent, name);
    if text(root, "EncodingType") != "url" {
        return written.to_owned();
    }
    percent_decode_str(&written.replace('+', " ")).decode_utf8_lossy().into_owned()
}

/// `None` if XML 1.0 cannot hold the text.
pub fn escape(text: &str) -> Option<String> {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            // A parser would turn a carriage return into a line feed.
            '&' | '<' | '>' | '\t' | '\n' | '\r' | '\u{85}' | '\u{2028}' => escaped += &format!("&#{};", u32::from(c)),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => return None,
            _ => escaped.push(c),
        }
    }
    Some(escaped)
}
