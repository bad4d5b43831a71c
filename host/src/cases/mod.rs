//! Offline cases: the real sandbox and grants, with a cluster in memory and scripted backends.

mod cluster;
mod compare;
mod format;
mod inventory;
mod junit;
mod observed;
mod record;
mod replies;
mod run;
mod runner;
mod script;
mod scrub;
mod transcript;

pub use junit::junit;
pub use observed::Observed;
pub use record::{Recording, record};
pub use run::{Verdict, read, run};
pub use runner::{as_target, rule_for, takes_on};
pub use scrub::Scrubber;
pub use transcript::Transcript;
