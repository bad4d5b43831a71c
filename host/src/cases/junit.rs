//! Results as JUnit XML, which CI systems show.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::run::Verdict;

type Xml = Writer<Vec<u8>>;

/// A suite for each file of cases, and one for the `faults` that kept cases from running.
pub fn junit(verdicts: &[Verdict], faults: Vec<String>) -> io::Result<Vec<u8>> {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    group(&mut xml, "testsuites", "epilogue test", verdicts, faults.len(), |xml| {
        for of_file in verdicts.chunk_by(|a, b| a.file == b.file) {
            group(xml, "testsuite", &of_file[0].file, of_file, 0, |xml| {
                of_file.iter().try_for_each(|verdict| case(xml, verdict))
            })?;
        }
        if faults.is_empty() {
            return Ok(());
        }
        group(xml, "testsuite", "loading", &[], faults.len(), |xml| faults.iter().try_for_each(|why| fault(xml, why)))
    })?;
    Ok([xml.into_inner(), b"\n".to_vec()].concat())
}

fn group(
    xml: &mut Xml,
    tag: &str,
    name: &str,
    verdicts: &[Verdict],
    errors: usize,
    content: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let failures = verdicts.iter().filter(|verdict| verdict.failure.is_some()).count();
    let attributes = [
        ("name", legal(name)),
        ("tests", (verdicts.len() + errors).to_string()),
        ("failures", failures.to_string()),
        ("errors", errors.to_string()),
        ("time", seconds(verdicts)),
    ];
    let attributes = attributes.iter().map(|(name, value)| (*name, value.as_str()));
    xml.create_element(tag).with_attributes(attributes).write_inner_content(content).map(drop)
}

fn case(xml: &mut Xml, verdict: &Verdict) -> io::Result<()> {
    let (name, file, time) = (legal(&verdict.name), legal(&verdict.file), seconds(std::slice::from_ref(verdict)));
    let attributes = [("name", name.as_str()), ("classname", &file), ("file", &file), ("time", &time)];
    let warnings: String = verdict.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    let content = |xml: &mut Xml| {
        if let Some(failure) = &verdict.failure {
            problem(xml, "failure", &format!("{failure}{}", verdict.transcript()))?;
        }
        if !warnings.is_empty() {
            xml.create_element("system-err").write_text_content(BytesText::new(&legal(&warnings)))?;
        }
        Ok(())
    };
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(content).map(drop)
}

fn fault(xml: &mut Xml, why: &str) -> io::Result<()> {
    let name = legal(why);
    let element = xml.create_element("testcase").with_attributes([("name", name.as_str()), ("classname", "loading")]);
    element.write_inner_content(|xml| problem(xml, "error", why)).map(drop)
}

fn problem(xml: &mut Xml, tag: &str, text: &str) -> io::Result<()> {
    let text = legal(text);
    let element = xml.create_element(tag).with_attribute(("message", text.lines().next().unwrap_or_default()));
    element.write_text_content(BytesText::new(&text)).map(drop)
}

fn seconds(verdicts: &[Verdict]) -> String {
    format!("{:.3}", verdicts.iter().map(|verdict| verdict.duration).sum::<std::time::Duration>().as_secs_f64())
}

/// XML has no way to hold some characters, even as references.
fn legal(text: &str) -> String {
    let is_legal = |c: char| c == '\n' || !(c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'));
    text.chars().map(|c| if is_legal(c) { c.to_string() } else { c.escape_default().to_string() }).collect()
}
