use http::StatusCode;

use crate::text;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}: {message}", code.as_u16())]
    Refused { code: StatusCode, message: String },
    /// The object that was asked for does not exist.
    #[error("the API server answered 404: {0}")]
    Gone(String),
    /// Unlike `Gone`, this says nothing about what exists.
    #[error("{0}")]
    NotServed(String),
    #[error(
        "no version of it is served, and only `list` and `get` on customresourcedefinitions could show that it has no objects"
    )]
    MayBeAbsent,
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
    #[error("the API server's reply is over the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
}

impl ApiError {
    pub(super) fn from_reply(code: StatusCode, body: &[u8], path: &str) -> Self {
        let status = serde_json::from_slice::<kube::core::Status>(body).ok();
        let message = text::line(
            status.as_ref().map_or_else(|| String::from_utf8_lossy(body), |status| status.message.as_str().into()),
        );
        match status.and_then(|status| status.details).filter(|details| !details.name.is_empty()) {
            None if code == StatusCode::NOT_FOUND => {
                Self::NotServed("the API server does not serve this kind".to_owned())
            }
            // Admission answers 404 about the namespace if that was removed by force, while the object lives on.
            Some(missing)
                if code == StatusCode::NOT_FOUND
                    && path.ends_with(&format!("/{}/{}", missing.kind, text::url_encoded(&missing.name))) =>
            {
                Self::Gone(message)
            }
            _ => Self::Refused { code, message },
        }
    }

    pub(super) fn unreachable(error: impl std::error::Error + 'static) -> Self {
        Self::Unreachable(text::line(text::with_causes(&error)))
    }

    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone(_))
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused { code: StatusCode::FORBIDDEN, .. })
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { code: StatusCode::CONFLICT, .. })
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
