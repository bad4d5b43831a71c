//! Lists the buckets that exist.

use epilogue_sdk::http::{BaseUrl, Request, encode};
use epilogue_sdk::inventory::Page;
use epilogue_sdk::{Error, Result};
use roxmltree::Document;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::refusal::Refusal;
use crate::xml::{children, text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The service's address.
    endpoint: BaseUrl,
    /// Only the buckets whose names begin with it. "" takes all those of the account.
    bucket_prefix: String,
}

pub fn list(Config { endpoint, bucket_prefix }: Config, cursor: &str) -> Result<Page> {
    let parameters = [("prefix", bucket_prefix.as_str()), ("continuation-token", cursor)];
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query: String = given.map(|(name, value)| format!("&{name}={}", encode(value))).collect();
    let request = Request::get(format!("{}/?max-buckets=1000{query}", endpoint.join("")));
    let reply = request.send()?;
    if let Some(refusal) = Refusal::in_reply(&reply) {
        return Err(Error::stalled(format!("{request} answered {} {refusal}", reply.status)));
    }
    let body = reply.text();
    let document = Document::parse(body.trim_start()).ok().filter(|_| reply.is_success());
    let root =
        document.as_ref().map(Document::root_element).filter(|root| root.tag_name().name() == "ListAllMyBucketsResult");
    let root = root.ok_or_else(|| {
        Error::stalled(format!("{request} answered {}, but not with a list of buckets", reply.status))
    })?;
    let names = children(root, &["Buckets"]).flat_map(|all| children(all, &["Bucket"])).map(|one| text(one, "Name"));
    // Not every server heeds the prefix.
    let ids = names.filter(|name| name.starts_with(&bucket_prefix)).map(str::to_owned).collect();
    Ok(Page { ids, next: Some(text(root, "ContinuationToken").to_owned()).filter(|token| !token.is_empty()) })
}
