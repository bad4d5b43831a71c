//! Real backends on loopback, which `tests/backends/with-backends` installs. Each ends when it is dropped.

mod authority;
mod database;
mod launch;
mod minio;
mod services;

pub use authority::Authority;
pub use database::{Database, Engine};
pub use minio::Minio;
pub use services::{Gitea, Nginx, OAuth2Server, PowerDns, Valkey, Vault};
