//! The bundled plugins, each with its example rules.

mod aeto_tenant;
mod delete_related;
mod flink_job;
mod http_call;
mod http_call_lists;
mod mla;
mod orchestrator;
mod pvc_in_use;
mod run_job;
