//! Joins [`Plugin`] to the generated exports. Only `plugin!` uses it.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::bindings::exports::epilogue::plugin::guest;
use crate::system::hints;
use crate::{ConfigError, Outcome, Plugin, Target, json, log};

pub trait Package {
    type Plugin: Plugin;
    const NAME: &str;
    const VERSION: &str;
    const DESCRIPTION: &str;
}

pub struct Export<P>(PhantomData<P>);

impl<P: Package> guest::Guest for Export<P> {
    fn describe() -> String {
        log_panics();
        json!({
            "name": P::NAME,
            "version": P::VERSION,
            "description": P::DESCRIPTION,
            "configSchema": schemars::schema_for!(<P::Plugin as Plugin>::Config),
            "needs": P::Plugin::needs(),
        })
        .to_string()
    }

    fn check(config: String) -> Result<(), guest::ConfigError> {
        log_panics();
        parse(&config)
            .and_then(|config| P::Plugin::check(&config))
            .map_err(|ConfigError { pointer, message }| guest::ConfigError { pointer, message })
    }

    fn cleanup(config: String) -> guest::Outcome {
        log_panics();
        let outcome = match parse(&config) {
            Ok(config) => P::Plugin::cleanup(&Target::current(), config).unwrap_or_else(Outcome::from),
            Err(error) => Outcome::stalled(error.to_string()),
        };
        outcome.0
    }
}

/// On wasm32-unknown-unknown a panic's message otherwise goes nowhere.
pub(crate) fn log_panics() {
    std::panic::set_hook(Box::new(|panic| log::error(hints::for_panic(panic.to_string()))));
}

pub(crate) fn parse<T: DeserializeOwned>(config: &str) -> Result<T, ConfigError> {
    let mut json = serde_json::Deserializer::from_str(config);
    serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let pointer: String = error.path().iter().map(pointer_step).collect();
        // A position in the host's JSON would mislead someone who is looking at YAML.
        let cause = error.inner();
        let position = format!(" at line {} column {}", cause.line(), cause.column());
        ConfigError::at(pointer, cause.to_string().trim_end_matches(&position))
    })
}

fn pointer_step(segment: &Segment) -> String {
    match segment {
        Segment::Seq { index } => format!("/{index}"),
        Segment::Map { key } | Segment::Enum { variant: key } => {
            format!("/{}", key.replace('~', "~0").replace('/', "~1"))
        }
        Segment::Unknown => String::new(),
    }
}
