//! Go's regular expressions, which Kubernetes uses, in the syntax of the regex crate.

use regex_syntax::hir::Hir;

/// The pattern as Go reads it. What Go cannot read may still have the meaning that the regex crate gives it.
pub fn parse_as_go(pattern: &str) -> Result<Hir, String> {
    parse(&translate(pattern, false)).or_else(|_| parse(&translate(pattern, true)))
}

pub fn parse(pattern: &str) -> Result<Hir, String> {
    regex_syntax::parse(pattern)
        .map_err(|error| error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned())
}

pub fn means_another_thing_in_go(pattern: &str) -> bool {
    matches!((parse(pattern), parse(&translate(pattern, true))), (Ok(ours), Ok(theirs)) if ours != theirs)
}

/// In Go, `\d`, `\s`, `\w` and `\b` know only ASCII. With `literal_strays`, a `{` that begins no count, and a `[` or
/// a `-` that has no other meaning within a class, stand for themselves, as they do there.
fn translate(pattern: &str, literal_strays: bool) -> String {
    let (mut translated, mut rest) = (String::new(), pattern);
    let (mut in_class, mut after_shorthand) = (false, false);
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(token_length(rest, in_class).unwrap_or(first.len_utf8()));
        let follows_shorthand = std::mem::replace(&mut after_shorthand, [r"\d", r"\s", r"\w"].contains(&token));
        match token {
            r"\d" => translated += "[0-9]",
            r"\D" => translated += "[^0-9]",
            r"\s" => translated += r"[\t\n\f\r\x20]",
            r"\S" => translated += r"[^\t\n\f\r\x20]",
            r"\w" => translated += "[0-9A-Za-z_]",
            r"\W" => translated += "[^0-9A-Za-z_]",
            r"\b" | r"\B" => translated += &format!("(?-u:{token})"),
            r"\<" | r"\>" => translated += &token[1..],
            "-" if in_class && follows_shorthand && !after.starts_with('-') => translated += r"\-",
            "[" if in_class && literal_strays => translated += r"\[",
            "{" if literal_strays => translated += r"\{",
            _ if token.starts_with(r"\Q") => {
                translated += &regex_syntax::escape(token[2..].strip_suffix(r"\E").unwrap_or(&token[2..]));
            }
            _ => {
                in_class = token != "]" && (in_class || token.starts_with('['));
                translated += token;
            }
        }
        rest = after;
    }
    translated
}

/// The length of the token that `rest` begins with, unless it is a single character.
fn token_length(rest: &str, in_class: bool) -> Option<usize> {
    let through = |end: &str| Some(rest.find(end)? + end.len());
    // Counts and names are short. Looking further for their end would take quadratic time.
    let within = |end: &str| Some(rest[..rest.floor_char_boundary(64)].find(end)? + end.len());
    match rest.as_bytes() {
        [b'\\', b'Q', ..] => through(r"\E").or(Some(rest.len())),
        [b'\\', b'p' | b'P' | b'x', b'{', ..] => within("}"),
        [b'\\', b'b', b'{', b'a'..=b'z', ..] => within("}"),
        [b'\\', ..] => Some(1 + rest[1..].chars().next()?.len_utf8()),
        [b'[', b':', ..] if in_class => within(":]"),
        [b'[', b'^', b']', ..] if !in_class => Some(3),
        [b'[', b']', ..] if !in_class => Some(2),
        [b'{', b'0'..=b'9', ..] => {
            within("}").filter(|end| rest[1..end - 1].bytes().all(|byte| byte.is_ascii_digit() || byte == b','))
        }
        _ => None,
    }
}
