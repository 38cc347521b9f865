//! The receipt's main keys, for the OpenAPI document. The API's tests check real receipts against it.
#![expect(dead_code, reason = "only their schemas are used")]

use utoipa::ToSchema;

/// What happened. It has further keys, which `docs/formats.md` describes, and may gain more.
#[derive(ToSchema)]
pub(super) struct Receipt {
    schema: u32,
    attempt: String,
    outcome: Option<Outcome>,
    /// `exit`, `asked`, `timeout`, `token_cap`, `out_of_memory`, `cancelled` or `interrupted`.
    ended: Option<String>,
    exit_code: Option<i32>,
    error: Option<String>,
    try_number: u32,
    base_commit: Option<String>,
    policy: PolicySummary,
    change: Change,
    violations: Vec<Violation>,
    network: Network,
    services: Services,
    model: ModelUse,
    question: Option<String>,
    final_message: Option<String>,
    publication: Option<Publication>,
    notices: Vec<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub(super) enum Outcome {
    Published,
    NoChange,
    Failed,
    Rejected,
    Refused,
}

#[derive(ToSchema)]
struct PolicySummary {
    source: Option<String>,
    digest: Option<String>,
}

#[derive(ToSchema)]
struct Change {
    files: Vec<FileChange>,
    files_edited: u64,
    lines_changed: u64,
    max_files_edited: Option<u64>,
    max_lines_changed: Option<u64>,
}

#[derive(ToSchema)]
struct FileChange {
    path: String,
    /// `added`, `modified` or `deleted`.
    status: String,
    lines: u64,
}

#[derive(ToSchema)]
struct Violation {
    rule: String,
    path: Option<String>,
    source: String,
    detail: String,
}

#[derive(ToSchema)]
struct Network {
    allowed: Vec<AllowedHost>,
    denied: Vec<DeniedHost>,
}

#[derive(ToSchema)]
struct AllowedHost {
    host: String,
    connections: u64,
    bytes_up: u64,
    bytes_down: u64,
}

#[derive(ToSchema)]
struct DeniedHost {
    host: String,
    reason: String,
    count: u64,
}

#[derive(ToSchema)]
struct Services {
    declared: Vec<String>,
    started: Vec<String>,
}

#[derive(ToSchema)]
struct ModelUse {
    calls: u64,
    input_tokens: u64,
    output_tokens: u64,
    token_cap: Option<u64>,
}

#[derive(ToSchema)]
pub(super) struct Publication {
    branch: String,
    commit: String,
    pull_request: Option<PullRequest>,
}

#[derive(ToSchema)]
pub(super) struct PullRequest {
    number: u64,
    url: String,
}

/// Files and lines count only where they were published.
#[derive(ToSchema)]
pub(super) struct SessionTotals {
    attempts: u64,
    files_edited: u64,
    lines_changed: u64,
    input_tokens: u64,
    output_tokens: u64,
}
