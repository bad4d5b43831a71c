use std::fmt;
use std::time::Duration;

use crate::host::types;
use crate::system::hints;
use crate::{ConfigError, Outcome};

pub use types::ErrorKind;

/// The result of a cleanup, or of a step in one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Ends an attempt early, and always holds the object.
///
/// `?` makes one from any error. What trying again cannot mend (a denied or malformed call, an
/// oversized reply, a bad config) stalls the cleanup; everything else is retried.
#[derive(Debug, Clone)]
pub struct Error {
    message: String,
    pub(crate) stalls: bool,
    pub(crate) not_before: Option<Duration>,
}

impl Error {
    /// A failure that may pass.
    pub fn retry(message: impl Into<String>) -> Self {
        Self { message: message.into(), stalls: false, not_before: None }
    }

    /// A failure that needs a person.
    pub fn stalled(message: impl Into<String>) -> Self {
        Self { message: message.into(), stalls: true, not_before: None }
    }

    pub(crate) fn not_before(self, not_before: Option<Duration>) -> Self {
        Self { not_before, ..self }
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(self, what: impl fmt::Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        Self {
            message: causes().map(ToString::to_string).collect::<Vec<_>>().join(": ")
                + causes().find_map(hints::for_error).unwrap_or_default(),
            stalls: causes().any(needs_a_person),
            not_before: None,
        }
    }
}

fn needs_a_person(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<ConfigError>()
        || cause.downcast_ref().is_some_and(CallError::needs_a_person)
        || cause.downcast_ref().is_some_and(crate::sql::SqlError::needs_a_person)
        // `io::Error` does not give what it wraps as its source.
        || cause.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()).is_some_and(|inner| needs_a_person(inner))
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        if error.stalls { Self::stalled(error.message) } else { Self::retry_after(error.not_before, error.message) }
    }
}

/// A failed call to the host.
#[derive(Debug, Clone)]
pub struct CallError {
    /// What sort of failure it is.
    pub kind: ErrorKind,
    /// The API server's status code, if it answered.
    pub status: Option<u16>,
    /// For people.
    pub message: String,
}

impl CallError {
    pub(crate) fn json(error: serde_json::Error) -> Self {
        Self {
            kind: ErrorKind::Invalid,
            status: None,
            message: format!("JSON does not fit the plugin's type: {error}"),
        }
    }

    pub(crate) fn needs_a_person(&self) -> bool {
        matches!(self.kind, ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::TooLarge)
    }
}

impl From<types::CallError> for CallError {
    fn from(types::CallError { kind, status, message }: types::CallError) -> Self {
        Self { kind, status, message }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for CallError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_pass_stalls() {
        let stalls = |kind| Error::from(CallError { kind, status: None, message: String::new() }).stalls;
        assert!(stalls(ErrorKind::Denied) && stalls(ErrorKind::Invalid) && stalls(ErrorKind::TooLarge));
        assert!(!stalls(ErrorKind::Unavailable) && !stalls(ErrorKind::Api) && !stalls(ErrorKind::UnknownKind));
        assert!(Error::from(ConfigError::at("/url", "bad")).stalls);
        assert!(!Error::from("x".parse::<u8>().unwrap_err()).stalls);
    }
}
