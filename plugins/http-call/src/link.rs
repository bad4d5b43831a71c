//! Where the next page is.

/// The target of `rel="next"` in a Link header, as RFC 8288 has it.
pub fn next(mut header: &str) -> Option<&str> {
    loop {
        let (target, rest) = header.split_once('<')?.1.split_once('>')?;
        let mut is_quoted = false;
        let mut split = |at: char, c: char| {
            is_quoted ^= c == '"';
            c == at && !is_quoted
        };
        let (parameters, others) = rest.split_at(rest.find(|c| split(',', c)).unwrap_or(rest.len()));
        let mut pairs = parameters.split(|c| split(';', c)).filter_map(|pair| pair.split_once('='));
        let relations = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel")).map_or("", |(_, value)| value);
        if relations.trim().trim_matches('"').split(' ').any(|relation| relation.eq_ignore_ascii_case("next")) {
            return Some(target.trim());
        }
        header = others;
    }
}

/// A reference that the page at `base` gave, as a whole URL. The host refuses what is no URL after that.
pub fn resolve(base: &str, reference: &str) -> String {
    let address = base.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = address.split_once("//").unwrap_or_default();
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    match reference.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}{reference}"),
        [b'/', ..] => format!("{scheme}//{authority}{reference}"),
        [b'?', ..] => format!("{address}{reference}"),
        _ if reference.split(['/', '?']).next().is_some_and(|first| first.contains(':')) => reference.to_owned(),
        _ => format!("{scheme}//{authority}/{}{reference}", &path[..path.rfind('/').map_or(0, |slash| slash + 1)]),
    }
}

/// The URL with its `page` parameter one higher. Pages count from 1.
pub fn next_by_number(url: &str) -> String {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let number = query.split('&').find_map(|pair| pair.strip_prefix("page=")?.parse::<u32>().ok()).unwrap_or(1);
    let others = query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
    format!("{path}?{}page={}", others.map(|pair| format!("{pair}&")).collect::<String>(), number.saturating_add(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_next_link() {
        for (header, expected) in [
            (r#"<https://h/?p=1>; rel="prev",<https://h/?p=3&a=b,c;d>; rel="next""#, Some("https://h/?p=3&a=b,c;d")),
            ("</b>;REL = Next", Some("/b")),
            (r#"</a>; title="x, <y>; rel=next"; rel=last, </b>; rel="first next""#, Some("/b")),
            (r#"</a>; rel="next-archive""#, None),
            ("", None),
        ] {
            assert_eq!(next(header), expected, "{header}");
        }
    }

    #[test]
    fn resolves_a_reference() {
        for (reference, expected) in [
            ("http://other/x", "http://other/x"),
            ("//other/x", "https://other/x"),
            ("/x?a=https://b", "https://h:1/x?a=https://b"),
            ("?page=2", "https://h:1/v1/all?page=2"),
            ("all?after=a:b", "https://h:1/v1/all?after=a:b"),
        ] {
            assert_eq!(resolve("https://h:1/v1/all?path=a/b", reference), expected);
        }
    }
}
