//! The scheduler on Tokio's paused clock: an object goes in, and a patch comes out.

mod api;
mod finalizers;
mod freshness;
mod leadership;
mod limits;
mod pausing;
mod plugin;
mod scene;
mod timing;
mod watching;
