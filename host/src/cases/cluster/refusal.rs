//! The API server's errors, in the form in which the host passes them on.

use http::StatusCode;

use crate::cluster::{ApiError, Kind};
use crate::text;

pub fn refused(code: StatusCode, message: impl AsRef<str>) -> ApiError {
    ApiError::Refused { code, message: text::line(message) }
}

pub fn bad_request(message: impl AsRef<str>) -> ApiError {
    refused(StatusCode::BAD_REQUEST, message)
}

pub fn not_found(kind: &Kind, name: &str) -> ApiError {
    ApiError::Gone(text::line(format!("{} not found", object(kind, name))))
}

pub fn already_exists(kind: &Kind, name: &str) -> ApiError {
    refused(StatusCode::CONFLICT, format!("{} already exists", object(kind, name)))
}

pub fn conflict(kind: &Kind, name: &str, field: &str) -> ApiError {
    refused(StatusCode::CONFLICT, format!("{}: the object has another {field}", object(kind, name)))
}

pub fn forbidden(kind: &Kind, name: &str, why: &str) -> ApiError {
    refused(StatusCode::FORBIDDEN, format!("{} is forbidden: {why}", object(kind, name)))
}

pub fn invalid(kind: &Kind, name: &str, why: &str) -> ApiError {
    refused(StatusCode::UNPROCESSABLE_ENTITY, format!("{} {name:?} is invalid: {why}", kind.name.kind))
}

pub fn no_subresource(kind: &Kind, subresource: &str) -> ApiError {
    ApiError::NotServed(format!("the API server does not serve this kind: {} has no {subresource}", kind.name))
}

fn object(kind: &Kind, name: &str) -> String {
    format!("{} {name:?}", format!("{}.{}", kind.plural, kind.group()).trim_end_matches('.'))
}
