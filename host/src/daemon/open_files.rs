//! The limit on open files, which every socket counts towards.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit to the hard one, and returns the limit then in force.
pub fn raise_limit() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this fails, the rules share what there is.
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
