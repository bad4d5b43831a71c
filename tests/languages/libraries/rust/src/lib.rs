//! Small cleanups that use well-known crates. The target's name picks one.

mod missing;

use std::time::{Duration, UNIX_EPOCH};

use epilogue_sdk::kubernetes::Api;
use epilogue_sdk::{Error, Outcome, Plugin, Result, Target, clock, plugin};
use k8s_openapi::api::core::v1::{ConfigMap, Service};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Config {
    #[serde(rename = "url")]
    _url: String,
}

struct Libraries;

impl Plugin for Libraries {
    type Config = Config;

    fn cleanup(target: &Target, _: Config) -> Result<Outcome> {
        let note = match target.name.as_str() {
            "typed" => archive_settings(target)?,
            "clock" => read_clocks(target)?,
            name => missing::attempt(name)?,
        };
        Ok(Outcome::done_with(note))
    }
}

plugin!(Libraries);

/// Replaces each of the target's ConfigMaps with a copy, with the types of `k8s-openapi`.
fn archive_settings(target: &Target) -> Result<String> {
    let (maps, mut copies) = (Api::of::<ConfigMap>().beside(target), Vec::new());
    for found in maps
        .list::<ConfigMap>()
        .labels(format!("owner={}", target.name))
    {
        let ConfigMap { metadata, data, .. } = found?;
        let name = metadata.name.unwrap_or_default();
        let mut copy = ConfigMap {
            data,
            ..ConfigMap::default()
        };
        copy.metadata.name = Some(format!("{name}-archive"));
        copies.extend(maps.create_typed(&copy)?.metadata.name);
        maps.delete(&name, &metadata.uid.unwrap_or_default())?;
    }
    let kind = target.object::<Service>()?.spec.and_then(|spec| spec.type_);
    Ok(format!(
        "{} left {}",
        kind.unwrap_or_default(),
        copies.join(", ")
    ))
}

/// Holds the target until it is an hour old.
fn read_clocks(target: &Target) -> Result<String> {
    let created = target
        .object::<Service>()?
        .metadata
        .creation_timestamp
        .map_or(0, |time| time.0.as_second());
    if clock::now()
        < UNIX_EPOCH + Duration::from_secs(created.try_into()?) + Duration::from_hours(1)
    {
        return Err(Error::retry("it is too early"));
    }
    // The crate `wasip2` can be used beside the SDK's clock.
    let (began, pause) = (clock::Instant::now(), Duration::from_millis(5));
    wasip2::clocks::monotonic_clock::subscribe_duration(pause.as_nanos().try_into()?).block();
    Ok(format!(
        "the pause has passed: {}",
        began.elapsed() >= pause
    ))
}
