//! The real binary and real guests against a real control plane. One test binary, so that they share it.

mod check;
mod cleanup;
mod cluster_setup;
mod finalizers;
mod http_call;
mod http_grants;
mod kubernetes_grants;
mod matching;
mod process;
mod pvc_in_use;
mod reload;
mod sandbox;
mod skip;
