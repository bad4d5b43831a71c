//! Offline cases: the real sandbox and grants, with a cluster in memory and scripted backends.

mod cluster;
mod compare;
mod format;
mod kinds;
mod record;
mod replies;
mod run;
mod runner;
mod script;
mod scrub;
mod transcript;

pub use record::{Recording, record};
pub use run::{Verdict, read, run};
pub use runner::{Observed, as_target, takes_on};
pub use scrub::Scrubber;
pub use transcript::Transcript;
