//! The requests to one bucket.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use epilogue_sdk::Error;
use epilogue_sdk::http::{Request, Response, encode};
use md5::{Digest, Md5};
use roxmltree::Document;
use serde::{Deserialize, Serialize};

use crate::config::{Addressing, Config};
use crate::refusal::Refusal;
use crate::xml::{children, escape, key, text};

pub enum Stop {
    NoSuchBucket,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// A version, a delete marker or an upload.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub key: String,
    pub id: String,
}

pub struct Page {
    pub entries: Vec<Entry>,
    /// Where the next page begins.
    pub next: Option<Entry>,
}

/// The words in which the two lists differ.
pub struct List {
    query: &'static str,
    root: &'static str,
    entries: &'static [&'static str],
    id: &'static str,
    marker: &'static str,
}

pub const VERSIONS: List = List {
    query: "versions",
    root: "ListVersionsResult",
    entries: &["Version", "DeleteMarker"],
    id: "VersionId",
    marker: "version-id-marker",
};
pub const UPLOADS: List = List {
    query: "uploads",
    root: "ListMultipartUploadsResult",
    entries: &["Upload"],
    id: "UploadId",
    marker: "upload-id-marker",
};

pub struct Bucket<'a> {
    name: &'a str,
    url: String,
    /// With a slash only where the URL has no other path.
    root: String,
}

impl<'a> Bucket<'a> {
    pub fn new(config: &'a Config) -> Self {
        let (name, endpoint) = (&config.bucket, config.endpoint.join(""));
        let (url, slash) = match config.addressing {
            Addressing::Path => (format!("{endpoint}/{name}"), ""),
            Addressing::VirtualHost => (endpoint.replacen("://", &format!("://{name}."), 1), "/"),
        };
        Self { name, root: format!("{url}{slash}"), url }
    }

    pub fn list(&self, list: &List, prefix: &str, after: &Entry) -> Result<Page, Stop> {
        let parameters = [("prefix", prefix), ("key-marker", &after.key), (list.marker, &after.id)];
        let given = parameters.iter().filter(|(_, value)| !value.is_empty());
        let query: String = given.map(|(name, value)| format!("&{name}={}", encode(value))).collect();
        let request = Request::get(format!("{}?{}&encoding-type=url{query}", self.root, list.query));
        let reply = self.send(&request)?;
        let body = reply.text();
        // Anything but this bucket's whole list would pass for an empty one.
        let document = Document::parse(body.trim_start()).ok();
        let root = document.as_ref().map(Document::root_element).filter(|root| {
            root.tag_name().name() == list.root
                && ["Name", "Bucket"].iter().all(|field| ["", self.name].contains(&text(*root, field)))
        });
        let wrong = |why: &str| Error::stalled(format!("{request} answered {}, {why}", reply.status));
        let root = root.ok_or_else(|| {
            wrong(&format!("but not with the bucket's {}; check `endpoint` and `addressing`", list.query))
        })?;
        let entry = |node| Entry { key: key(root, node, "Key"), id: text(node, list.id).to_owned() };
        let entries: Vec<_> = children(root, list.entries).map(entry).collect();
        if entries.iter().any(|entry| entry.key.is_empty() || !entry.key.starts_with(prefix)) {
            return Err(wrong("with a key outside the prefix").into());
        }
        let next = Entry {
            key: key(root, root, "NextKeyMarker"),
            id: text(root, &format!("Next{}Marker", list.id)).to_owned(),
        };
        match text(root, "IsTruncated") == "true" {
            true if next.key.is_empty() || next == *after => Err(wrong("with a page that leads to no other").into()),
            is_truncated => Ok(Page { entries, next: is_truncated.then_some(next) }),
        }
    }

    /// Returns the keys that the server refused.
    pub fn delete_versions(&self, versions: &[Entry]) -> Result<Vec<(String, Refusal)>, Stop> {
        let mut objects = String::new();
        for version in versions {
            match escape(&version.key).zip(escape(&version.id)) {
                Some((key, id)) if id.is_empty() => objects += &format!("<Object><Key>{key}</Key></Object>"),
                Some((key, id)) => objects += &format!("<Object><Key>{key}</Key><VersionId>{id}</VersionId></Object>"),
                None => self.delete_one(version, "versionId")?,
            }
        }
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let body =
            format!(r#"<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Quiet>true</Quiet>{objects}</Delete>"#);
        let request = Request::new("POST", format!("{}?delete", self.root))
            .header("Content-Type", "application/xml")
            .header("Content-MD5", BASE64_STANDARD.encode(Md5::digest(&body)));
        let reply = self.send(&request.body(body))?;
        // An unreadable reply hides nothing, since only an empty listing counts as done.
        let body = reply.text();
        let Ok(document) = Document::parse(body.trim_start()) else { return Ok(Vec::new()) };
        let errors = children(document.root_element(), &["Error"])
            .map(|error| (text(error, "Key").to_owned(), Refusal::of(error)));
        Ok(errors.filter(|(_, refusal)| !refusal.is_about_nothing()).collect())
    }

    pub fn abort_upload(&self, upload: &Entry) -> Result<(), Stop> {
        self.delete_one(upload, "uploadId")
    }

    /// False if something has been written since it was emptied.
    pub fn delete(&self) -> Result<bool, Stop> {
        let request = Request::delete(&self.root);
        let reply = request.send()?;
        match Refusal::in_reply(&reply) {
            Some(refusal) if refusal.code == "BucketNotEmpty" => Ok(false),
            refusal => self.judge(&request, &reply, refusal).map(|()| true),
        }
    }

    fn delete_one(&self, entry: &Entry, parameter: &str) -> Result<(), Stop> {
        let path: Vec<_> = entry.key.split('/').map(encode).collect();
        let query = if entry.id.is_empty() { String::new() } else { format!("?{parameter}={}", encode(&entry.id)) };
        let request = Request::delete(format!("{}/{}{query}", self.url, path.join("/")));
        let reply = request.send().map_err(|error| Error::from(error).context(format!("key {:?}", entry.key)))?;
        match Refusal::in_reply(&reply) {
            Some(refusal) if refusal.is_about_nothing() => Ok(()),
            refusal => self.judge(&request, &reply, refusal),
        }
    }

    fn send(&self, request: &Request) -> Result<Response, Stop> {
        let reply = request.send()?;
        self.judge(request, &reply, Refusal::in_reply(&reply)).map(|()| reply)
    }

    fn judge(&self, request: &Request, reply: &Response, refusal: Option<Refusal>) -> Result<(), Stop> {
        let region = reply.header("x-amz-bucket-region").filter(|_| [301, 307, 400].contains(&reply.status));
        let hint = region.map(|region| format!("; the bucket is in {region}")).unwrap_or_default();
        let Some(refusal) = refusal else {
            return if reply.is_success() { Ok(()) } else { Err(Error::unexpected(request, reply).into()) };
        };
        let reason = format!("{request} answered {} {refusal}{hint}", reply.status);
        Err(match (reply.status, refusal.code.as_str()) {
            (404, "NoSuchBucket") if ["", self.name].contains(&refusal.bucket.as_str()) => Stop::NoSuchBucket,
            (404, "NoSuchBucket") => {
                Error::stalled(format!("{reason}, of {:?}; check `endpoint` and `addressing`", refusal.bucket)).into()
            }
            (501, _) => Error::stalled(reason).into(),
            _ if reply.status < 500 && refusal.may_pass() => Error::retry(reason).into(),
            _ => reply.error(reason).into(),
        })
    }
}
