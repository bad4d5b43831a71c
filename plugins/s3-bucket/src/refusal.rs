//! What S3 says when it does not do something.

use std::fmt;

use epilogue_sdk::http::Response;
use roxmltree::{Document, Node};

use crate::xml::text;

/// The codes under which a server asks for another try, whatever the status.
const PASSING: [&str; 5] = ["InternalError", "OperationAborted", "RequestTimeout", "ServiceUnavailable", "SlowDown"];

#[derive(Default)]
pub struct Refusal {
    pub code: String,
    message: String,
    /// The bucket that the server took the request to be for, if it says.
    pub bucket: String,
}

impl Refusal {
    pub fn of(error: Node<'_, '_>) -> Self {
        let [code, message, bucket] = ["Code", "Message", "BucketName"].map(|name| text(error, name).to_owned());
        Self { code, message, bucket }
    }

    /// `None` if the reply is not an error in S3's own words.
    pub fn in_reply(reply: &Response) -> Option<Self> {
        let body = reply.text();
        // Spares a listing a second parse.
        let document = Document::parse(Some(body.trim_start()).filter(|body| body.contains("<Error"))?).ok()?;
        Some(document.root_element()).filter(|root| root.tag_name().name() == "Error").map(Self::of)
    }

    pub fn may_pass(&self) -> bool {
        PASSING.iter().any(|code| self.code.starts_with(code))
    }

    pub fn is_about_nothing(&self) -> bool {
        ["NoSuchKey", "NoSuchUpload", "NoSuchVersion"].contains(&self.code.as_str())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = format!("{} {}", self.code, self.message).to_lowercase();
        let is_locked =
            ["object lock", "objectlock", "worm", "retention", "legal hold"].iter().any(|word| said.contains(word));
        let hint = if is_locked { " (object lock: the retention or the legal hold has to end first)" } else { "" };
        write!(f, "{}: {}{hint}", self.code, self.message.chars().take(200).collect::<String>())
    }
}
