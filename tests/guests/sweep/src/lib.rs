use epilogue_sdk::{Outcome, Plugin, Result, Target, kubernetes::Api, plugin};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    label: String,
}

struct Sweep;

impl Plugin for Sweep {
    type Config = Config;

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        let maps = Api::new("v1", "ConfigMap").beside(target);
        for map in maps.list_metadata().labels(format!("{}={}", config.label, target.name)) {
            let map = map?.metadata;
            maps.delete(&map.name, &map.uid)?;
        }
        Ok(Outcome::done())
    }
}

plugin!(Sweep);
