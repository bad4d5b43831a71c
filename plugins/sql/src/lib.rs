//! Cleans up with SQL statements that the rule spells out.

mod check;
mod config;
mod inventory;

use std::time::Duration;

use epilogue_sdk::sql::Statement;
use epilogue_sdk::{ConfigError, Error, Needs, Outcome, Plugin, Result, Target, log, plugin};

use config::{Config, Parameter, Step};
use epilogue_sdk::inventory::{Inventory, Page};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);

struct Sql;

impl Plugin for Sql {
    type Config = Config;

    fn needs() -> Needs {
        Needs::default().sql()
    }

    fn check(config: &Config) -> Result<(), ConfigError> {
        check::check(config)?;
        check::notices(config).for_each(log::warn);
        Ok(())
    }

    fn cleanup(_: &Target, config: Config) -> Result<Outcome> {
        let mut notes = Vec::new();
        // Every attempt starts at the first step, since the session of an earlier one has been rolled back.
        for (index, step) in config.steps.iter().enumerate() {
            let place = format!("step {} of {}", index + 1, config.steps.len());
            let count = statement(step)
                .execute(config.connection_of(step))
                .map_err(|error| Error::from(error).context(&place))?;
            let rows = format!("{count} row{}", if count == 1 { "" } else { "s" });
            if step.wait_until_empty.is_some() && count > 0 {
                let interval = config.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
                return Ok(Outcome::wait(
                    interval,
                    format!("{place}: waiting until the query is empty; it has {rows}"),
                ));
            }
            notes.push(format!("{place}: {rows}"));
        }
        Ok(Outcome::done_with(notes.join("; ")))
    }
}

plugin!(Sql);

impl Inventory for Sql {
    type Config = inventory::Config;

    fn list(config: Self::Config, _: &str) -> Result<Page> {
        inventory::list(config)
    }
}

epilogue_sdk::inventory!(Sql);

fn statement(step: &Step) -> Statement {
    let named = step
        .identifiers
        .iter()
        .fold(Statement::new(step.text()), |statement, (key, name)| statement.identifier(key, name));
    step.parameters.iter().fold(named, |statement, parameter| match parameter {
        Parameter::Text(text) => statement.bind(text.as_str()),
        Parameter::Flag(flag) => statement.bind(*flag),
    })
}
