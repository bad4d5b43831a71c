use std::time::Duration;

use epilogue_sdk::http::{BaseUrl, Request, encode};
use epilogue_sdk::{Error, Needs, Outcome, Plugin, Result, Target, plugin};

const POLL: Duration = Duration::from_secs(2);

/// The rule's `config`. The host checks it against this type when the rule loads.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Where the records are.
    url: BaseUrl,
}

struct Cleanup;

impl Plugin for Cleanup {
    type Config = Config;

    fn needs() -> Needs {
        Needs::default().http()
    }

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        let Some(namespace) = &target.namespace else {
            return Err(Error::stalled("the target has no namespace"));
        };
        let path = format!("/{}/{}", encode(namespace), encode(&target.name));
        let request = Request::delete(config.url.join(&path));
        let response = request.send()?;
        match response.status {
            202 => Ok(Outcome::wait(POLL, "the record is being removed")),
            200..=299 => Ok(Outcome::done()),
            // A cleanup can run twice, so a record that is already gone is success.
            404 => confirm_not_found(&config.url),
            _ => Err(Error::unexpected(&request, &response)),
        }
    }
}

plugin!(Cleanup);

/// A misspelt URL answers 404 too, so believe one only if the list of records is there.
fn confirm_not_found(records: &BaseUrl) -> Result<Outcome> {
    let request = Request::get(records.join("/"));
    let response = request.send()?;
    if !response.is_success() {
        return Err(Error::unexpected(&request, &response));
    }
    Ok(Outcome::done())
}
