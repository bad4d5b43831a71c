//! Label selectors in kubectl's syntax.

use crate::object::Object;
use crate::rule::names;

#[derive(Debug, Clone)]
pub struct Selector(Vec<(String, Test)>);

#[derive(Debug, Clone)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_brackets = false;
        let terms = text.split(|c| {
            in_brackets = (in_brackets || c == '(') && c != ')';
            c == ',' && !in_brackets
        });
        let parse_term = |term: &str| {
            requirement(term.trim()).ok_or_else(|| {
                format!(
                    "{:?} is not a label requirement such as a=b, a!=b, a in (b,c), a notin (b), a or !a",
                    term.trim()
                )
            })
        };
        terms.map(parse_term).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.0.iter().all(|(key, test)| {
            let label = object.label(key);
            let is_among = |values: &[String]| label.is_some_and(|label| values.iter().any(|value| value == label));
            let number = || label?.parse::<i64>().ok();
            match test {
                Test::Exists => label.is_some(),
                Test::Absent => label.is_none(),
                Test::In(values) => is_among(values),
                Test::NotIn(values) => !is_among(values),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// For the admission policy, which takes a missing label to have the value `!`.
    pub(super) fn admission_terms(&self) -> String {
        let term = |(key, test): &(String, Test)| match test {
            Test::Exists => format!("{key} notin !"),
            Test::Absent => format!("{key} in !"),
            Test::In(values) => format!("{key} in {}", values.join("|")),
            Test::NotIn(values) => format!("{key} notin {}", values.join("|")),
            Test::Above(bound) => format!("{key} > {bound}"),
            Test::Below(bound) => format!("{key} < {bound}"),
        };
        self.0.iter().map(term).collect::<Vec<_>>().join(",")
    }
}

fn requirement(term: &str) -> Option<(String, Test)> {
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (key.trim(), Test::Absent),
        None => {
            let key_end = term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(term.len());
            let (key, rest) = term.split_at(key_end);
            (key, test(rest.trim())?)
        }
    };
    names::is_qualified_name(key).then(|| (key.to_owned(), test))
}

fn test(text: &str) -> Option<Test> {
    if text.is_empty() {
        return Some(Test::Exists);
    }
    let operators = ["==", "=", "!=", ">", "<", "in", "notin"];
    let (operator, operand) = operators.iter().find_map(|op| Some((*op, text.strip_prefix(op)?.trim())))?;
    let set = || operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>();
    Some(match operator {
        "==" | "=" => Test::In(vec![value(operand)?]),
        "!=" => Test::NotIn(vec![value(operand)?]),
        ">" => Test::Above(operand.parse().ok()?),
        "<" => Test::Below(operand.parse().ok()?),
        "in" => Test::In(set()?),
        _ => Test::NotIn(set()?),
    })
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || names::is_name(text)).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let object = Object::new(serde_json::json!({"metadata": {"labels": {"a": "b", "x.io/n": "5", "empty": ""}}}));
        let selects = |text| Selector::parse(text).unwrap().matches(&object);
        for text in
            ["a=b", "a == b", "a", "!c", "c!=d", "a in (c, b)", "a in(b),x.io/n>4", "c notin (d)", "empty=", "x.io/n<6"]
        {
            assert!(selects(text), "{text}");
        }
        for text in ["a=c", "a!=b", "c", "!a", "a notin (b,c)", "c in (d)", "a=b,c=d", "a>1", "c="] {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubectl_refuses() {
        for text in ["a: b", "a=b,", "a=b c=d", "a in b", "a in (b", "=b", "!a=b", "a=b=c", "a>x", "a=\"b\""] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
