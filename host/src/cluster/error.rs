use http::StatusCode;

use crate::text;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}: {message}", code.as_u16())]
    Refused { code: StatusCode, message: String },
    /// Unlike a 404 for an object, this says nothing about what exists.
    #[error("{0}")]
    NotServed(String),
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
    #[error("the API server's reply is over the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
}

impl ApiError {
    pub(super) fn from_reply(code: StatusCode, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<kube::core::Status>(body).ok();
        let names_an_object =
            status.as_ref().and_then(|status| status.details.as_ref()).is_some_and(|details| !details.name.is_empty());
        if code == StatusCode::NOT_FOUND && !names_an_object {
            return Self::NotServed("the API server does not serve this kind".to_owned());
        }
        let message = status.map_or_else(|| String::from_utf8_lossy(body).into_owned(), |status| status.message);
        Self::Refused { code, message: text::line(message) }
    }

    pub(super) fn unreachable(error: impl std::error::Error + 'static) -> Self {
        Self::Unreachable(text::line(text::with_causes(&error)))
    }

    /// The object does not exist.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Refused { code: StatusCode::NOT_FOUND, .. })
    }

    /// A guard of ours may have failed. Admission refuses with the same codes.
    pub fn may_be_a_race(&self) -> bool {
        matches!(self, Self::Refused { code: StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY, .. })
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreachable(format!("unreadable reply: {error}"))
    }
}
