//! What handlers take from a request. Each extractor fails in Connect's form, where axum's own
//! would answer in plain text.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_connect::Properties;

use crate::http::{ApiError, ApiResult};
use crate::record::Connector;
use crate::server::Server;

/// The connector that the path names.
pub struct ExistingConnector(pub Arc<Connector>);

impl FromRequestParts<Arc<Server>> for ExistingConnector {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> ApiResult<Self> {
        #[derive(Deserialize)]
        struct Segments {
            name: String,
        }
        let Segments { name } = path_segments(parts).await?;
        find_connector(server, &name).map(Self)
    }
}

pub fn find_connector(server: &Server, name: &str) -> ApiResult<Arc<Connector>> {
    let found = server.shared.connector(name);
    found.ok_or_else(|| ApiError::not_found(format!("Connector {name} not found")))
}

/// The task that the path names.
pub struct ExistingTask {
    pub connector: Arc<Connector>,
    pub number: u32,
}

impl FromRequestParts<Arc<Server>> for ExistingTask {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> ApiResult<Self> {
        #[derive(Deserialize)]
        struct Segments {
            name: String,
            task: String,
        }
        let Segments { name, task } = path_segments(parts).await?;
        let connector = find_connector(server, &name)?;
        match task.parse() {
            Ok(number) if connector.visible_task_numbers().contains(&number) => {
                Ok(Self { connector, number })
            }
            _ => Err(ApiError::not_found(format!("Unknown task: {name}-{task}"))),
        }
    }
}

async fn path_segments<T: DeserializeOwned + Send>(parts: &mut Parts) -> ApiResult<T> {
    match Path::from_request_parts(parts, &()).await {
        Ok(Path(segments)) => Ok(segments),
        Err(_) => Err(ApiError::no_such_route()),
    }
}

/// The query's parameters, of which one name may have several values.
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, _)| given == name)
    }

    /// Returns a parameter's value, if it is given just once.
    pub fn only_value(&self, name: &str) -> Option<&str> {
        let mut named = self.0.iter().filter(|(given, _)| given == name);
        let (_, value) = named.next()?;
        named.next().is_none().then_some(value)
    }

    /// Says whether a parameter has this value, in any letter case.
    pub fn has_value(&self, name: &str, value: &str) -> bool {
        self.0.iter().any(|(given_name, given_value)| {
            given_name == name && given_value.eq_ignore_ascii_case(value)
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(pairs)) => Ok(Self(pairs)),
            Err(rejection) => Err(ApiError::bad_request(rejection.body_text())),
        }
    }
}

/// A body of JSON. An error never quotes it, since it may hold a password.
pub struct JsonBody(pub Value);

impl<S: Send + Sync> FromRequest<S> for JsonBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
        match serde_json::from_slice(&bytes) {
            Ok(json) => Ok(Self(json)),
            Err(error) => Err(ApiError::bad_request(format!(
                "The body is not valid JSON, at line {} and column {}",
                error.line(),
                error.column()
            ))),
        }
    }
}

/// Reads a connector's configuration. A null stands for a key that is not there.
pub fn properties(json: &Value) -> ApiResult<Properties> {
    let Some(members) = json.as_object() else {
        return Err(ApiError::bad_request(
            "A connector's configuration must be a JSON object",
        ));
    };
    let mut properties = Properties::new();
    for (key, value) in members {
        let text = match value {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Array(_) | Value::Object(_) => {
                let message = format!("The value of {key} must be a string");
                return Err(ApiError::bad_request(message));
            }
        };
        properties.insert(key.clone(), text);
    }
    Ok(properties)
}
