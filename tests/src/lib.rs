//! A real control plane on loopback, and what the end-to-end tests and the demo put around it.

mod api;
pub mod audit;
mod backend;
mod build;
mod command;
mod control_plane;
mod host;
pub mod narration;
mod objects;
mod process;
mod proxy;
mod rule_objects;
mod scene;
pub mod servers;
mod wait;
mod webhook;

pub use api::{Api, CLAIM, CONFIG_MAP, DEPLOYMENT, Kind, NAMESPACE, POD, SECRET, SERVICE};
pub use backend::{Backend, Received, Reply};
pub use build::{Build, documented_rule, repository_file, repository_path};
pub use command::Ran;
pub use control_plane::{ControlPlane, find, free_ports};
pub use host::Host;
pub use process::Server;
pub use proxy::{Fault, Proxy};
pub use rule_objects::{CLASS, RULE, TEAM_RULE};
pub use scene::{HOLD, OURS, Scene, finalizers, labelled, overlay};
pub use wait::{Gate, until, until_compiled};
pub use webhook::DEAD_WEBHOOK;
