//! The OpenAPI document, generated from the handlers and their types.

use std::sync::LazyLock;

use axum::Json;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::Routes;
use super::problem::MEDIA_TYPE;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document = json!(Routes::openapi());
    document["info"] = json!({
        "title": "runnerd",
        "description": "Dispatch attempts of untrusted coding agents, and read their evidence.",
        "version": env!("CARGO_PKG_VERSION"),
    });
    let bearer = "Needed on the TCP port. On the Unix socket, a peer with a role needs none.";
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "description": bearer } });
    document["security"] = json!([{ "token": [] }]);
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            add_problems(path, method, operation);
        }
    }
    document
});

/// Which problems an operation can meet follows from its form.
fn add_problems(path: &str, method: &str, operation: &mut Value) {
    let (has_body, has_id) = (operation.get("requestBody").is_some(), path.contains("{id}"));
    let has_input = has_body || operation.get("parameters").is_some();
    let queues =
        has_body && ["/v1/attempts", "/v1/sessions"].iter().any(|start| path.starts_with(start));
    let needs_evidence = path.starts_with("/v1/attempts/{id}/") && !path.ends_with("events");
    let parameters = operation.get("parameters").and_then(Value::as_array);
    let is_conditional =
        parameters.is_some_and(|all| all.iter().any(|it| it["name"] == "If-Match"));
    let problems = [
        ("400", has_input, "The request does not have the documented form"),
        ("401", true, "The token is missing, unknown or revoked"),
        ("403", true, "The role does not allow this, or the repository is not under `api.repos`"),
        ("404", has_id, "Nothing has this id"),
        ("408", has_body, "The body did not arrive in time"),
        (
            "409",
            needs_evidence || has_body || method == "post" && has_id,
            "It clashes with what is stored, or comes too early",
        ),
        ("410", needs_evidence, "The evidence is not kept"),
        ("412", is_conditional, "It is no longer at the version that `If-Match` names"),
        ("413", has_body, "The body is over 512 KiB"),
        ("422", has_input, "The request has the form, and breaks a rule"),
        ("429", queues, "The queue is full"),
        ("500", true, "The disk or a key failed"),
        ("503", true, "The host is draining, or cannot reach the fleet's servers"),
        ("507", queues, "The host is short of disk"),
    ];
    for (status, _, description) in problems.into_iter().filter(|(_, applies, _)| *applies) {
        let content =
            json!({ MEDIA_TYPE: { "schema": { "$ref": "#/components/schemas/Problem" } } });
        operation["responses"][status] = json!({ "description": description, "content": content });
        if ["429", "503", "507"].contains(&status) {
            operation["responses"][status]["headers"] = json!({ "Retry-After": { "description": "Seconds", "schema": { "type": "integer" } } });
        }
    }
}

/// Get this document
#[utoipa::path(get, path = "/openapi.json", operation_id = "get_openapi", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub(super) async fn serve() -> Json<&'static Value> {
    Json(&DOCUMENT)
}
