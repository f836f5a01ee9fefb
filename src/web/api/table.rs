//! The API's routes and their OpenAPI description, both made from the handlers' own types.

use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get, post};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator, schema_for};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::app::monitor::Monitor;
use crate::web::failure::Failure;
use crate::web::shared::{Routes, Shared};

/// What a request can hold: a struct whose fields are its path's, its query's or its body's.
pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for T {}

/// An [`Input`] with no fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// The routes so far, with their description.
pub struct Table {
    routes: Routes,
    paths: Value,
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

impl Default for Table {
    fn default() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self {
            routes: Routes::new(),
            paths: json!({}),
            requests: settings.clone().for_deserialize().into_generator(),
            responses: settings.for_serialize().into_generator(),
        }
    }
}

impl Table {
    pub fn get<P: Input, Q: Input, O: Serialize + JsonSchema + 'static>(
        &mut self,
        path: &str,
        summary: &str,
        read: fn(&Monitor, P, Q) -> Result<O>,
    ) {
        let handler = async move |State(shared): State<Arc<Shared>>,
                                  path: Result<Path<P>, PathRejection>,
                                  query: Result<Query<Q>, QueryRejection>| {
            let (Path(path), Query(query)) = (path?, query?);
            let answer =
                move |monitor: &Monitor| Ok(Json(read(monitor, path, query)?).into_response());
            shared.ask(answer).await
        };
        let answer =
            json!({ "application/json": { "schema": self.responses.subschema_for::<O>() } });
        self.paths[path]["get"] = self.operation::<P, Q>(summary, answer);
        self.route(path, get(handler));
    }

    pub fn post<P: Input, B: Input, O: Serialize + JsonSchema + Send + 'static>(
        &mut self,
        path: &str,
        summary: &str,
        act: fn(&Monitor, P, B) -> Result<O>,
    ) {
        let handler = async move |State(shared): State<Arc<Shared>>,
                                  path: Result<Path<P>, PathRejection>,
                                  body: Result<Json<B>, JsonRejection>| {
            let (Path(path), Json(body)) = (path?, body?);
            shared
                .ask(move |monitor| act(monitor, path, body))
                .await
                .map(Json)
        };
        let answer =
            json!({ "application/json": { "schema": self.responses.subschema_for::<O>() } });
        let mut operation = self.operation::<P, Nothing>(summary, answer);
        let body = json!({ "application/json": { "schema": self.requests.subschema_for::<B>() } });
        operation["requestBody"] = json!({ "required": true, "content": body });
        self.paths[path]["post"] = operation;
        self.route(path, post(handler));
    }

    /// Server-sent events, the data of each being a `D` as JSON.
    pub fn stream<P: Input, Q: Input, D: JsonSchema>(
        &mut self,
        path: &str,
        summary: &str,
        handler: MethodRouter<Arc<Shared>>,
    ) {
        let data = self.responses.subschema_for::<D>();
        let answer =
            json!({ "text/event-stream": { "schema": { "type": "string" }, "x-data": data } });
        self.paths[path]["get"] = self.operation::<P, Q>(summary, answer);
        self.route(path, handler);
    }

    pub fn finish(mut self) -> Routes {
        let mut schemas = self.responses.take_definitions(true);
        schemas.extend(self.requests.take_definitions(true));
        let description = json!({
            "openapi": "3.1.0",
            "info": { "title": "clk", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": schemas,
            },
        });
        self.routes
            .route("/api/openapi.json", get(async || Json(description)))
            .method_not_allowed_fallback(async || Failure::wrong_method())
    }

    fn route(&mut self, path: &str, handler: MethodRouter<Arc<Shared>>) {
        self.routes = std::mem::take(&mut self.routes).route(path, handler);
    }

    fn operation<P: Input, Q: Input>(&mut self, summary: &str, answer: Value) -> Value {
        let mut parameters = parameters::<P>("path");
        parameters.extend(self::parameters::<Q>("query"));
        let failure =
            json!({ "application/json": { "schema": self.responses.subschema_for::<Failure>() } });
        json!({
            "summary": summary,
            "parameters": parameters,
            "responses": {
                "200": { "description": "It has worked.", "content": answer },
                "default": { "description": "It was refused, or has failed.", "content": failure },
            },
        })
    }
}

/// A parameter for each field of `T`. None of those may need a definition of its own.
fn parameters<T: Input>(place: &str) -> Vec<Value> {
    let schema = schema_for!(T);
    let fields = schema.get("properties").and_then(Value::as_object);
    let parameters = fields.into_iter().flatten().map(|(name, field)| {
        json!({ "name": name, "in": place, "required": place == "path", "schema": field })
    });
    parameters.collect()
}
