//! The interface `cel`.

use super::calls::{CallError, ErrorKind};
use super::state::{Reply, State};
use crate::document::Problem;
use crate::rule::{Scope, Variables};
use crate::sandbox::Config;
use crate::sandbox::bindings::epilogue::plugin::cel;
use crate::text;

/// Parsed, they take many times this of the host's memory.
const MAX_VARIABLES_BYTES: usize = 3 << 20;

impl State {
    fn with_variables(
        &mut self,
        json: &str,
        work: impl FnOnce(&Config, &Scope<'_>) -> Result<String, Problem>,
    ) -> Reply<String> {
        let context = self.context()?;
        Ok(parse(json).and_then(|variables| {
            work(
                &context.config,
                &Scope::new(&context.object)
                    .for_resource(context.resource_id.as_deref())
                    .with(&variables)
                    .paced(&context.config.pace),
            )
            .map_err(|problem| CallError::invalid(text::line(problem.under("/config").to_string())))
        }))
    }
}

fn parse(json: &str) -> Result<Variables, CallError> {
    if json.len() > MAX_VARIABLES_BYTES {
        let message = format!("the values for CEL are over the limit of {} MiB", MAX_VARIABLES_BYTES >> 20);
        return Err(CallError::new(ErrorKind::TooLarge, message));
    }
    serde_json::from_str(json).map_err(|error| CallError::invalid(text::line(format!("bad variables: {error}"))))
}

impl cel::Host for State {
    fn evaluate(&mut self, pointer: String, variables: String) -> Reply<String> {
        self.with_variables(&variables, |config, scope| Ok(config.template.evaluate(&pointer, scope)?.to_string()))
    }

    fn expand(&mut self, pointer: String, variables: String) -> Reply<String> {
        self.with_variables(&variables, |config, scope| config.expand(&pointer, scope))
    }
}
