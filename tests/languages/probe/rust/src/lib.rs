use std::io::{Read, Write};
use std::time::Duration;

use epilogue_sdk::http::Request;
use epilogue_sdk::inventory::{Inventory, Page};
use epilogue_sdk::kubernetes::{Api, PartialObject};
use epilogue_sdk::sql::Statement;
use epilogue_sdk::tcp::Connection;
use epilogue_sdk::{Cause, ConfigError, Error, Needs, Outcome, Plugin, Result, Target, Value};
use epilogue_sdk::{cel, inventory, json, log, plugin};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    action: String,
    #[serde(default)]
    urls: Vec<String>,
}

struct Probe;

impl Plugin for Probe {
    type Config = Config;

    fn needs() -> Needs {
        Needs::default().kubernetes("", "configmaps", &["list"])
    }

    fn check(config: &Config) -> Result<(), ConfigError> {
        match config.action.as_str() {
            "refuse" => Err(ConfigError::at("/action", "the probe refuses")),
            _ => Ok(()),
        }
    }

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        log::warn(format!("probing {}", config.action));
        match config.action.as_str() {
            "introduce" => introduce(target),
            "resume" => resume(target),
            "sweep" => sweep(target),
            "write" => write(target),
            "sql" => sql(target),
            "tcp" => tcp(target),
            "memo" => memo(target),
            "post" => post(&config.urls),
            _ => panic!("the tape ran out"),
        }
    }
}

fn introduce(target: &Target) -> Result<Outcome> {
    let object: Value = target.object()?;
    Ok(Outcome::done_with(format!(
        "{} {} {}/{} {} {} by {} {} {}",
        target.api_version,
        target.kind,
        target.namespace.as_deref().unwrap_or_default(),
        target.name,
        target.uid,
        object["spec"]["type"].as_str().unwrap_or_default(),
        target.rule(),
        match target.cause() {
            Cause::Deleted => "deleted",
            Cause::Retired => "retired",
        },
        target.attempt(),
    )))
}

fn resume(target: &Target) -> Result<Outcome> {
    let saved = target.checkpoint::<u32>();
    let (count, restored) = saved.map_or((0, false), |saved| (saved.value, saved.restored));
    target.save_checkpoint(&(count + 1))?;
    let origin = if restored { "restored" } else { "held" };
    let reason = format!("attempt {} found {count}, {origin}", target.attempt());
    Ok(Outcome::wait(Duration::from_secs(3), reason))
}

fn sweep(target: &Target) -> Result<Outcome> {
    let maps = Api::new("v1", "ConfigMap").beside(target);
    let mut count = 0;
    let owned = maps.list::<PartialObject>().labels("owner=web");
    for map in owned.fields("metadata.name!=spared") {
        let map = map?.metadata;
        maps.delete(&map.name, &map.uid)?;
        count += 1;
    }
    Ok(Outcome::done_with(format!("deleted {count}")))
}

fn write(target: &Target) -> Result<Outcome> {
    let jobs = Api::new("batch/v1", "Job").beside(target);
    if jobs.get_metadata("note")?.is_none() {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
        jobs.create(&json!({"metadata": {"name": "note"}, "spec": {"template": {"spec": pod}}}))?;
    }
    let label = json!([{"op": "add", "path": "/metadata/labels", "value": {"step": "one"}}]);
    jobs.patch("note", &label)?;
    jobs.patch_status("note", &json!({"status": {"active": 1}}))?;
    let job = jobs.get_metadata("note")?.ok_or(Error::stalled("no Job"))?;
    jobs.delete("note", &job.uid)?;
    jobs.delete("note", &job.uid)?;
    Ok(Outcome::done_with(format!("step {}", job.labels["step"])))
}

fn post(urls: &[String]) -> Result<Outcome> {
    let (mut bytes, mut header) = (0, String::new());
    for url in urls {
        let request = Request::new("POST", url).header("X-Probe", "ping");
        let request = request.json(&json!({"text": "snow ☃"}));
        let response = request.send()?;
        if !response.is_success() {
            return Err(Error::unexpected(&request, &response));
        }
        bytes += response.body.len();
        header = response.header("x-reply").unwrap_or_default().to_owned();
    }
    Ok(Outcome::done_with(format!("{bytes} bytes, {header}")))
}

fn sql(target: &Target) -> Result<Outcome> {
    let select = Statement::new("SELECT name FROM t WHERE a = $1");
    let found = select.bind(target.name.as_str()).query("main")?;
    let table = found.rows[0][0].as_str().unwrap_or_default();
    let delete = Statement::new("DELETE FROM {t}").identifier("t", table);
    let note = format!("{}, {} rows", found.columns[0], delete.execute("main")?);
    Ok(Outcome::done_with(note))
}

fn tcp(target: &Target) -> Result<Outcome> {
    let (mut connection, mut reply) = (Connection::open("cache:6379")?, String::new());
    connection.write_all(format!("DEL {}\r\n", target.name).as_bytes())?;
    connection.read_to_string(&mut reply)?;
    Ok(Outcome::done_with(format!("got {reply}")))
}

fn memo(target: &Target) -> Result<Outcome> {
    let count = target.memo::<u32>().unwrap_or_default();
    target.save_memo(&(count + 1))?;
    let action: String = cel::expand("/action", &json!({}))?;
    let refusal = cel::evaluate("/action", &json!({"item": 1})).err();
    let refusal = refusal.map(|error| error.message).unwrap_or_default();
    let reason = format!("{action} {count}: {refusal}");
    Ok(Outcome::wait(Duration::ZERO, reason))
}

plugin!(Probe);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Listing {
    url: String,
}

impl Inventory for Probe {
    type Config = Listing;

    fn list(config: Listing, cursor: &str) -> Result<Page> {
        let reply = Request::get(format!("{}?after={cursor}", config.url)).send()?;
        let ids: Vec<String> = reply.json()?;
        let next = ids.last().cloned();
        Ok(Page { ids, next })
    }
}

inventory!(Probe);
