//! Keeps other people's text harmless in logs, Events and URLs, and words counts, ages and hints.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The most that the API server takes in an Event's note.
pub const LINE_LIMIT: usize = 1024;

/// One line of at most `limit` bytes, with nothing in it that a terminal would act on.
pub fn printable(text: &str, limit: usize) -> String {
    const CUT: &str = "...";
    let mut line = String::new();
    for c in text.trim().chars() {
        match c {
            '\n' | '\t' | '\u{2028}' | '\u{2029}' => line.push(' '),
            _ if is_active(c) => line.extend(c.escape_default()),
            _ => line.push(c),
        }
        if line.len() > limit {
            line.truncate(line.floor_char_boundary(limit.saturating_sub(CUT.len())));
            line.push_str(CUT);
            break;
        }
    }
    line
}

/// [`printable`], at the usual limit.
pub fn line(text: impl AsRef<str>) -> String {
    printable(text.as_ref(), LINE_LIMIT)
}

/// Whether a terminal would act on it, or reorder the text around it.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text as one path segment or query value.
pub fn url_encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

/// Text as it stands between the quotes of a JSON string.
pub fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// An error with its causes, less those that it already quotes.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Text as one word of a command that a person may paste into a shell.
pub fn shell_word(text: &str) -> String {
    let text = line(text);
    let is_plain =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// As in "1 object" and "2 objects".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A span of time in its two largest units, as kubectl shows ages.
pub fn span(span: std::time::Duration) -> String {
    let seconds = span.as_secs();
    let parts = [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    let shown = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    match shown.map(|(count, unit)| format!("{count}{unit}")).collect::<String>() {
        text if text.is_empty() => "0s".to_owned(),
        text => text,
    }
}

/// The known name that a misspelt one most likely meant, if any is close.
pub fn nearest<'a>(misspelt: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let misspelt = misspelt.chars().take(100).collect::<String>().to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&misspelt, &name.to_lowercase());
    known.into_iter().filter(|name| likeness(name) >= 0.75).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The end of a message about an unknown name. Empty if no known one is close.
pub fn nearest_hint<'a>(misspelt: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(misspelt, known).map(|name| format!("; the nearest is {name}")).unwrap_or_default()
}

/// JSON escapes only some of the characters that a terminal acts on, or that a reader takes for a line break.
pub fn inert_json(json: &str) -> String {
    let is_risky = |c: char| c != '\n' && (is_active(c) || matches!(c, '\u{2028}' | '\u{2029}'));
    let escape = |c: char| if is_risky(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    if json.is_ascii() && !json.contains('\x7f') { json.to_owned() } else { json.chars().map(escape).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(line("a\nb\x1b[2J\r\u{9b}\u{202e}é\n"), r"a b\u{1b}[2J\r\u{9b}\u{202e}é");
    }

    #[test]
    fn spans_show_two_units() {
        let spans = [0, 59, 61, 3600, 3601, 90_061].map(|seconds| span(std::time::Duration::from_secs(seconds)));
        assert_eq!(spans, ["0s", "59s", "1m1s", "1h", "1h", "1d1h"]);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(printable("ééééé", 10), "ééééé");
        assert_eq!(printable("éééééé", 10), "ééé...");
    }
}
