//! Seeded properties: no text from an object or a plugin takes a request out of its grant.

use percent_encoding::percent_decode_str;
use serde_json::json;
use url::Url;

use super::grant::url_scope::parse_strictly;
use super::{ConfigTemplate, Scope, for_test};
use crate::object::Object;

#[rustfmt::skip]
const PIECES: [&str; 40] = [
    "a", "b", "admin", "records", "v1", "h.example", "evil.example", "8080", "-", ".", "..", "/", "//", "\\", "?", "#", "@", ":",
    ";", "&", "=", "*", "%", "%2e", "%2E", "%2f", "%5c", "%25", "%252e", "%00", " ", "\t", "\r\n", "\0", "é", "。", "／", "{{", "}}", "\"",
];

fn text(random: &mut fastrand::Rng) -> String {
    (0..random.usize(0..6)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

fn object(a: &str, b: &str) -> Object {
    Object::new(json!({"a": a, "b": b}))
}

/// The path as the most lenient chain of servers would read it.
fn lenient_path(url: &Url) -> Vec<String> {
    let decoded =
        (0..3).fold(url.path().to_owned(), |path, _| percent_decode_str(&path).decode_utf8_lossy().into_owned());
    let mut path = Vec::new();
    for segment in decoded.split(['/', '\\']) {
        match segment.split(';').next().unwrap().trim() {
            ".." => drop(path.pop()),
            "" | "." => {}
            _ => path.push(segment.to_owned()),
        }
    }
    path
}

/// The URL, if a rule with this grant would let a plugin send it for this object.
fn allowed(grant: &str, object: &Object, url: &str) -> Option<Url> {
    thread_local! {
        static RULES: std::cell::RefCell<std::collections::HashMap<String, super::Rule>> = Default::default();
    }
    let spec = format!(
        "{{plugin: p, match: [{{apiVersion: v1, kind: Pod}}], allow: {{http: [{{url: '{grant}', methods: [GET]}}]}}}}"
    );
    let permits = RULES.with_borrow_mut(|rules| {
        rules.entry(spec.clone()).or_insert_with(|| for_test(&spec)).grants.expand(&Scope::new(object))
    });
    let (permits, url) = (permits.ok()?, parse_strictly(url).ok()?);
    permits.http(&http::Method::GET, &url).is_ok().then_some(url)
}

/// Fails unless the property was put to the test often enough, in both directions.
fn for_many_seeds(mut was_allowed: impl FnMut(&mut fastrand::Rng) -> bool) {
    let allowed = (0..3000).filter(|seed| was_allowed(&mut fastrand::Rng::with_seed(*seed))).count();
    assert!((50..2950).contains(&allowed), "{allowed} of 3000 were allowed");
}

#[test]
fn a_value_in_a_url_stays_the_one_segment_or_parameter_that_it_was() {
    let template =
        ConfigTemplate::parse(&json!("https://h.example/v1/records/{{ object.a }}/x?q={{ object.b }}")).unwrap();
    for_many_seeds(|random| {
        let (a, b) = (text(random), text(random));
        let object = object(&a, &b);
        let Ok(expanded) = template.expand(&Scope::new(&object)) else { return false };
        let Some(url) = allowed("https://h.example/v1/records/", &object, expanded.as_str().unwrap()) else {
            return false;
        };
        let segments: Vec<_> =
            url.path_segments().unwrap().map(|segment| percent_decode_str(segment).decode_utf8().unwrap()).collect();
        assert_eq!(segments, ["v1", "records", &a, "x"]);
        assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), b.into())]);
        assert!(
            url.fragment().is_none() && lenient_path(&url).starts_with(&["v1".to_owned(), "records".to_owned()]),
            "{url}"
        );
        true
    });
}

#[test]
fn whatever_url_a_plugin_builds_is_refused_or_stays_below_the_grant() {
    for_many_seeds(|random| {
        let start = ["https://", "https://h.example", "https://h.example/v1/", "https://h.example/v1/records/"]
            [random.usize(..4)];
        let asked =
            format!("{start}{}{}", text(random), ["", "/v1/records/a", "h.example/v1/records"][random.usize(..3)]);
        let Some(url) = allowed("https://h.example/v1/records/", &object("", ""), &asked) else { return false };
        assert_eq!(
            (url.origin().ascii_serialization().as_str(), url.username()),
            ("https://h.example", ""),
            "{asked:?}"
        );
        assert!(lenient_path(&url).starts_with(&["v1".to_owned(), "records".to_owned()]), "{asked:?}");
        true
    });
}

#[test]
fn an_object_cannot_widen_a_grant_that_has_templates() {
    const GRANT: &str = "https://{{ object.a }}.svc.example/tenants/{{ object.b }}/";
    let template = ConfigTemplate::parse(&json!(GRANT)).unwrap();
    for_many_seeds(|random| {
        let a = if random.bool() { "shop".to_owned() } else { text(random) };
        let object = object(&a, &text(random));
        for other in [
            "https://other.svc.example/tenants/a/",
            "https://shop.svc.example/tenants/other/",
            "https://shop.svc.example/",
            "https://evil.example/",
        ] {
            assert_eq!(allowed(GRANT, &object, other), None, "{object:?}");
        }
        let own =
            template.expand(&Scope::new(&object)).ok().and_then(|own| allowed(GRANT, &object, own.as_str().unwrap()));
        own.inspect(|url| {
            assert!(url.host_str().unwrap().ends_with(".svc.example") && url.port().is_none(), "{url}");
            assert_eq!(lenient_path(url)[0], "tenants", "{url}");
        })
        .is_some()
    });
}
