//! Does what its config says, good or bad.

mod wasi_http;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use epilogue_sdk::bindings::epilogue::plugin::{http as raw_http, kubernetes as raw};
use epilogue_sdk::http::Request;
use epilogue_sdk::kubernetes::Api;
use epilogue_sdk::sql::{SqlError, Statement};
use epilogue_sdk::tcp::Connection;
use epilogue_sdk::{CallError, Cause, Outcome, Plugin, Result, Target, Value, json, log, plugin};
use schemars::JsonSchema;
use serde::Deserialize;

/// Tests overwrite the last letter in the binary, to get another version of this plugin.
static BUILD: &str = "puppet-build-A";
static CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(default)]
    calls: Vec<Call>,
    /// Where to post what the plugin saw and what its calls returned.
    report: Option<String>,
    #[serde(default)]
    then: Ending,
    echo: Option<Value>,
    /// Only the schema bounds it.
    #[schemars(range(max = 9))]
    #[serde(default, rename = "digit")]
    _digit: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Call {
    Http {
        method: String,
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        timeout_ms: Option<u64>,
    },
    /// Starts a GET, and does not wait for its reply.
    Start(String),
    WasiHttp {
        method: String,
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        /// How many bytes the body has.
        #[serde(default)]
        bytes: usize,
    },
    Kube {
        verb: String,
        api_version: Option<String>,
        kind: String,
        namespace: Option<String>,
        #[serde(default)]
        name: String,
        body: Option<Value>,
        options: Option<Value>,
    },
    Sql {
        connection: Option<String>,
        statement: String,
        #[serde(default)]
        parameters: Vec<Value>,
    },
    /// Sends each line on one connection, and reads once after each.
    Tcp {
        address: String,
        lines: Vec<String>,
    },
    Count(String),
    Save(String),
    Wasi,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Ending {
    #[default]
    Done,
    Wait,
    WaitLong,
    Retry,
    Stall,
    Panic,
    Spin,
    Sleep,
    Recurse,
    Allocate,
    FloodLog,
    FloodStdout,
}

struct Puppet;

impl Plugin for Puppet {
    type Config = Config;

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        let checkpoint =
            target.checkpoint::<String>().map(|saved| json!({"value": saved.value, "restored": saved.restored}));
        let failure = |error: CallError| json!({"error": format!("{:?}", error.kind), "status": error.status, "message": error.message});
        let mut results = Vec::new();
        for call in config.calls {
            results.push(make(call, target, &results).unwrap_or_else(failure));
        }
        if let Some(url) = config.report {
            let seen = json!({
                "build": black_box(BUILD),
                "earlierCalls": CALLS.fetch_add(1, Ordering::Relaxed),
                "cause": if target.cause() == Cause::Retired { "retired" } else { "deleted" },
                "attempt": target.attempt(),
                "checkpoint": checkpoint,
                "object": target.object::<Value>()?,
                "echo": config.echo,
                "results": results,
            });
            Request::new("POST", url).json(&seen).send()?;
        }
        Ok(end(config.then))
    }
}

plugin!(Puppet);

/// Text such as `@2/ok/metadata/uid|none` stands for that part of the third call's result, or else for `none`.
fn resolve(value: Value, results: &[Value]) -> Value {
    let referent = |text: &str| {
        let (place, otherwise) = text.strip_prefix('@')?.split_once('|')?;
        let (index, pointer) = place.split_at(place.find('/')?);
        Some(results.get(index.parse::<usize>().ok()?)?.pointer(pointer).cloned().unwrap_or(otherwise.into()))
    };
    match value {
        Value::String(text) => referent(&text).unwrap_or(text.into()),
        Value::Array(items) => items.into_iter().map(|item| resolve(item, results)).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, resolve(field, results))).collect(),
        other => other,
    }
}

fn make(call: Call, target: &Target, results: &[Value]) -> Result<Value, CallError> {
    match call {
        Call::Http { method, url, headers, timeout_ms } => {
            let request = headers
                .into_iter()
                .fold(Request::new(method, url), |request, (name, value)| request.header(name, value));
            let response = request.timeout(Duration::from_millis(timeout_ms.unwrap_or(600_000))).send()?;
            let headers: BTreeMap<_, _> = response.headers.iter().cloned().collect();
            Ok(json!({"status": response.status, "body": response.text(), "headers": headers}))
        }
        Call::Start(url) => {
            let (method, headers, body) = ("GET".to_owned(), Vec::new(), Vec::new());
            Ok(raw_http::start(&raw_http::Request { method, url, headers, body, timeout_ms: None })?.into())
        }
        Call::WasiHttp { method, url, headers, bytes } => Ok(wasi_http::send(method, &url, headers, bytes)
            .unwrap_or_else(|error| json!({"error": format!("{error:?}")}))),
        Call::Kube { verb, api_version, kind, namespace, name, body, options } => {
            let api_version = api_version.unwrap_or("v1".to_owned());
            let at = raw::Collection { api_version, kind, namespace: namespace.or(target.namespace.clone()) };
            let [name, body, options] = [name.into(), body.unwrap_or_default(), options.unwrap_or(json!({}))]
                .map(|part| resolve(part, results));
            let (name, options) = (name.as_str().unwrap_or_default().to_owned(), options.to_string());
            let reply = match verb.as_str() {
                "get" => raw::get(&at, &name, &options),
                "list" => raw::list_page(&at, &options),
                "create" => raw::create(&at, &body.to_string(), &options),
                "patch" => raw::patch(&at, &name, &body.to_string(), &options),
                _ => raw::delete(&at, &name, body.as_str().unwrap_or_default(), &options).map(|()| "null".to_owned()),
            };
            Ok(json!({"ok": reply?.parse::<Value>().ok()}))
        }
        Call::Sql { connection, statement, parameters } => {
            let statement = parameters.into_iter().fold(Statement::new(statement), Statement::bind);
            match statement.query(connection.as_deref().unwrap_or("main")) {
                Ok(result) => Ok(json!({"columns": result.columns, "rows": result.rows, "count": result.count})),
                Err(SqlError::Refused(refusal)) => {
                    Ok(json!({"sqlstate": refusal.sqlstate, "message": refusal.message}))
                }
                Err(SqlError::Call(error)) => Err(error),
            }
        }
        Call::Tcp { address, lines } => {
            let (mut connection, mut buffer) = (Connection::open(&address)?, [0; 1024]);
            connection.set_read_timeout(Some(Duration::from_secs(20)));
            let mut exchange = |line: &String| {
                connection.write_all(format!("{line}\r\n").as_bytes())?;
                connection.read(&mut buffer).map(|length| String::from_utf8_lossy(&buffer[..length]).into_owned())
            };
            Ok(lines.iter().map(|line| exchange(line).unwrap_or_else(|error| error.to_string())).collect())
        }
        Call::Count(kind) => {
            let mut objects = Api::new("v1", kind).beside(target).list::<serde::de::IgnoredAny>();
            objects.try_fold(0, |count, object| object.map(|_| count + 1)).map(Value::from)
        }
        Call::Save(value) => target.save_checkpoint(&value).map(|()| Value::Null),
        Call::Wasi => Ok(probe_wasi()),
    }
}

fn probe_wasi() -> Value {
    use wasip2::sockets::{network::IpAddressFamily::Ipv4, tcp_create_socket, udp_create_socket};
    _ = wasip2::cli::stdout::get_stdout().blocking_write_and_flush(b"to stdout\n");
    _ = wasip2::cli::stderr::get_stderr().blocking_write_and_flush(b"to stderr, unfinished");
    json!({
        "environment": wasip2::cli::environment::get_environment(),
        "folders": wasip2::filesystem::preopens::get_directories().len(),
        "tcp": tcp_create_socket::create_tcp_socket(Ipv4).is_ok(),
        "udp": udp_create_socket::create_udp_socket(Ipv4).is_ok(),
        "seconds": wasip2::clocks::wall_clock::now().seconds,
        "random": wasip2::random::random::get_random_bytes(16).len(),
    })
}

fn end(ending: Ending) -> Outcome {
    const HOUR: Duration = Duration::from_secs(3600);
    match ending {
        Ending::Done => Outcome::done_with("the puppet is done"),
        Ending::Wait => Outcome::wait(Duration::ZERO, "the puppet waits"),
        Ending::WaitLong => Outcome::wait(HOUR, "the puppet waits"),
        Ending::Retry => Outcome::retry("the puppet failed"),
        Ending::Stall => Outcome::stalled("the puppet is stuck\x1b[2J\nhere"),
        Ending::Panic => panic!("the strings are cut"),
        Ending::Spin => loop {
            black_box(());
        },
        Ending::Sleep => {
            wasip2::clocks::monotonic_clock::subscribe_duration(HOUR.as_nanos() as u64).block();
            Outcome::done()
        }
        Ending::Recurse => Outcome::done_with(recurse(0).to_string()),
        Ending::Allocate => loop {
            black_box(Vec::leak(vec![1_u8; 1 << 20]));
        },
        Ending::FloodLog => loop {
            log::info("flood");
        },
        Ending::FloodStdout => {
            let stdout = wasip2::cli::stdout::get_stdout();
            loop {
                _ = stdout.blocking_write_and_flush(&[b'x'; 4096]);
            }
        }
    }
}

/// Uses only the engine's stack, and none of the one in the guest's own memory.
fn recurse(depth: u32) -> u32 {
    static NEXT: std::sync::OnceLock<fn(u32) -> u32> = std::sync::OnceLock::new();
    let next = NEXT.get().unwrap_or_else(|| NEXT.get_or_init(|| recurse));
    next(depth.wrapping_add(1)).rotate_left(1)
}
