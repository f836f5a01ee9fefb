//! A request that has come to nothing, as a status and a JSON object.

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::CommandError;
use crate::app::monitor::NotFound;

const SEE_THE_DESCRIPTION: &str = "/api/openapi.json says what each route takes";

/// Why a request was refused, or has failed.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    /// What to do next.
    hint: Option<String>,
}

impl Failure {
    pub fn new(status: StatusCode, error: impl Into<String>, hint: &str) -> Self {
        Self {
            status,
            error: error.into(),
            hint: Some(hint.to_owned()),
        }
    }

    pub fn no_route() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "there is nothing at this address",
            SEE_THE_DESCRIPTION,
        )
    }

    pub fn wrong_method() -> Self {
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this address does not take that method",
            SEE_THE_DESCRIPTION,
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<CommandError> for Failure {
    fn from(error: CommandError) -> Self {
        Self {
            status: if error.is_usage() {
                StatusCode::BAD_REQUEST
            } else {
                StatusCode::INTERNAL_SERVER_ERROR
            },
            error: error.message,
            hint: error.hint,
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let mut failure = Self::from(CommandError::from(&error));
        if error.is::<NotFound>() {
            failure.status = StatusCode::NOT_FOUND;
        }
        failure
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Failure {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text(), SEE_THE_DESCRIPTION)
            }
        }
    )*};
}

from_rejections!(JsonRejection, PathRejection, QueryRejection);
