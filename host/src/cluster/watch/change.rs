//! What a watch tells its owner.

use std::sync::Arc;

use crate::cluster::{ApiError, Kind};
use crate::object::Object;

pub enum Change {
    /// A full list begins. What is not seen before [`Change::Listed`] is gone.
    Listing(Arc<Kind>),
    Listed,
    Seen(Object),
    Gone(Object),
    /// The list of a resync has it.
    Found(Object),
    /// The watch is down, and will try again.
    Trouble(ApiError),
    /// The watch is up.
    Following,
    /// A list begins beside the watch. If it succeeds, what was not seen before [`Change::Resynced`] is gone.
    Resyncing,
    Resynced(Result<(), ApiError>),
}
