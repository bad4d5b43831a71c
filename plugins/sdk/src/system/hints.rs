//! Says what to use in place of the parts of `std` that wasm32-unknown-unknown lacks.

use std::error::Error;
use std::io;

/// `std` gives one and the same error for a file, a socket and a process.
pub fn for_error(error: &(dyn Error + 'static)) -> Option<&'static str> {
    (error.downcast_ref::<io::Error>()?.kind() == io::ErrorKind::Unsupported).then_some(NO_SYSTEM)
}

pub fn for_panic(message: String) -> String {
    let hints = [
        ("time not implemented", "; a plugin reads the time with epilogue_sdk::clock"),
        ("can't sleep", "; to come back later, return Outcome::wait"),
        ("failed to spawn thread", "; a plugin has one thread, so do the work in turn"),
        ("kind: Unsupported", NO_SYSTEM),
    ];
    let hint = hints.into_iter().find(|(sign, _)| message.contains(sign));
    message + hint.map_or("", |(_, hint)| hint)
}

const NO_SYSTEM: &str = "; a plugin has no files, sockets or processes, so use include_bytes! or the rule's config, \
    and epilogue_sdk::http or epilogue_sdk::tcp";
