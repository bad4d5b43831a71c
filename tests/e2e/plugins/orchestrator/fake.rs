//! A stateful fake of orchestrator 3.2.6, with its 500s and its loose matching of names.

use std::sync::{Arc, Mutex, MutexGuard};

use epilogue_tests::{Backend, Reply};
use serde_json::{Value, json};

#[derive(Clone, PartialEq)]
struct Instance {
    host: String,
    port: u16,
    alias: String,
}

impl Instance {
    fn key(&self) -> Value {
        json!({"Hostname": self.host, "Port": self.port})
    }
}

#[derive(Default)]
pub struct State {
    instances: Vec<Instance>,
    /// The answer to every request.
    pub outage: Option<Reply>,
    /// Reads work, and changes are refused.
    pub no_leader: bool,
    /// A node that is forgotten is back at once.
    pub rediscovers: bool,
    /// Something else forgets this host just before the next request to forget arrives.
    pub rival_forgets: Option<String>,
}

#[derive(Clone, Default)]
pub struct Orchestrator(Arc<Mutex<State>>);

impl Orchestrator {
    pub fn serve(backend: &Backend) -> Self {
        let fake = Self::default();
        let served = fake.clone();
        backend.answer(move |request| served.state().answer(&request.path));
        fake
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn discover(&self, host: &str, port: u16, alias: &str) {
        self.state().instances.push(Instance { host: host.to_owned(), port, alias: alias.to_owned() });
    }

    pub fn hosts(&self) -> Vec<String> {
        self.state().instances.iter().map(|instance| instance.host.clone()).collect()
    }
}

impl State {
    pub fn remove(&mut self, host: &str) {
        self.instances.retain(|instance| instance.host != host);
    }

    fn answer(&mut self, path: &str) -> Reply {
        if let Some(reply) = &self.outage {
            return reply.clone();
        }
        match path.split('/').collect::<Vec<_>>()[1..] {
            ["api", "all-instances"] => {
                let describe = |instance: &Instance| json!({"Key": instance.key(), "SuggestedClusterAlias": instance.alias, "ReadOnly": true});
                Reply::status(200).body(Value::from_iter(self.instances.iter().map(describe)).to_string())
            }
            ["api", "forget", ..] if self.no_leader => error("Unauthorized"),
            ["api", "forget", host, port] => self.forget(host, port.parse().unwrap()),
            _ => Reply::status(404).body("404 page not found"),
        }
    }

    fn forget(&mut self, host: &str, port: u16) -> Reply {
        if let Some(host) = self.rival_forgets.take() {
            self.remove(&host);
        }
        let alike: Vec<_> =
            self.instances.iter().filter(|other| other.port == port && other.host.contains(host)).collect();
        let found = match alike[..] {
            [only] => Some(only),
            _ => alike.into_iter().find(|other| other.host == host),
        };
        let Some(found) = found.cloned() else {
            return error(&format!("2026-01-05 09:00:00 ERROR ForgetInstance(): instance {host}:{port} not found"));
        };
        if !self.rediscovers {
            self.instances.retain(|other| *other != found);
        }
        let message = format!("Instance forgotten: {}:{port}", found.host);
        Reply::status(200).body(json!({"Code": "OK", "Message": message, "Details": found.key()}).to_string())
    }
}

pub fn error(message: &str) -> Reply {
    Reply::status(500).body(json!({"Code": "ERROR", "Message": message, "Details": null}).to_string())
}
