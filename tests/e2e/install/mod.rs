//! Running in a cluster: manifests, the chart, the image and OCI plugins.

pub mod admin;
mod admission;
mod binary_alone;
mod chart;
mod examples;
mod getting_started;
mod lifecycle;
mod monitoring;
mod oci;
mod pod;
mod push;
mod rbac;
mod registry;
mod teams;
