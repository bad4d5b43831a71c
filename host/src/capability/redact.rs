//! Keeps an injected credential out of a reply that quotes it.

use memchr::memmem;

use crate::text::{json_escaped, url_encoded};

pub const MASK: &str = "[redacted]";
/// Anything shorter turns up in replies by chance, and masking it would garble them.
const SHORTEST: usize = 6;

/// Longest first: masking a part would leave the rest of a longer one unrecognised.
#[derive(Clone, Default)]
pub struct Redactor(Vec<String>);

impl Redactor {
    /// Hides the text as it is, and as JSON, a URL or a form would quote it.
    pub fn hide(&mut self, secret: &str) {
        // In `Bearer abc`, a server may well quote only the token.
        let token = secret.rsplit(' ').next().filter(|token| token.len() >= SHORTEST);
        for text in [secret].into_iter().chain(token).filter(|text| !text.is_empty()) {
            let mut forms = vec![text.to_owned()];
            if text.len() >= SHORTEST {
                let in_json = json_escaped(text);
                let in_form = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
                forms.extend([in_json.replace('/', "\\/"), in_json, url_encoded(text).to_string(), in_form]);
            }
            for form in forms {
                if !self.0.contains(&form) {
                    self.0.insert(self.0.partition_point(|known| known.len() >= form.len()), form);
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clean(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().filter(|secret| secret.len() >= SHORTEST).fold(bytes, |bytes, secret| mask(bytes, secret))
    }

    pub fn clean_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.clean(text.into())).into_owned()
    }

    /// Masks short secrets too. For what a server says of a login, which only people read.
    pub fn clean_message(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.0.iter().fold(text.into(), |bytes, secret| mask(bytes, secret))).into_owned()
    }
}

fn mask(bytes: Vec<u8>, secret: &str) -> Vec<u8> {
    let (mut cleaned, mut copied) = (Vec::new(), 0);
    for found in memmem::find_iter(&bytes, secret) {
        cleaned.extend_from_slice(&bytes[copied..found]);
        cleaned.extend_from_slice(MASK.as_bytes());
        copied = found + secret.len();
    }
    if copied == 0 {
        return bytes;
    }
    cleaned.extend_from_slice(&bytes[copied..]);
    cleaned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_contains_another_is_masked_whole() {
        let mut redactor = Redactor::default();
        redactor.hide("postgres");
        redactor.hide("postgres://app:hunter22@db");
        assert_eq!(redactor.clean(b"postgres://app:hunter22@db".to_vec()), MASK.as_bytes());
    }

    #[test]
    fn quoted_credentials_are_masked_and_short_words_are_not() {
        let mut redactor = Redactor::default();
        redactor.hide("Bearer a/b+c\"d=");
        redactor.hide("admin");
        let reply = br#"admin Bearer a/b+c"d= a/b+c\"d= a\/b+c\"d= ?t=a%2Fb%2Bc%22d%3D"#;
        assert_eq!(
            String::from_utf8(redactor.clean(reply.to_vec())).unwrap(),
            "admin [redacted] [redacted] [redacted] ?t=[redacted]"
        );
        assert_eq!(redactor.clean_message("wrong password admin"), "wrong password [redacted]");
    }
}
