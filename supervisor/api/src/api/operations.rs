//! Health, metrics, keys, the fleet's status, and draining.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Serialize;
use store::{FleetStatus, HostState};
use utoipa::ToSchema;

use super::{Answer, Caller, Problem, Shared, blocking};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    /// `ok`, or after a drain `draining`.
    status: &'static str,
    version: &'static str,
    /// Attempts running on this host.
    running: u32,
}

/// A single host is a fleet of one.
#[derive(Serialize, ToSchema)]
#[schema(as = Fleet)]
pub struct FleetView {
    /// Attempts that wait for a host.
    pub queue_depth: u64,
    pub running: u64,
    /// Those heard from in the last day, by name.
    pub hosts: Vec<HostView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Host)]
pub struct HostView {
    pub name: String,
    pub state: HostState,
    pub version: String,
    pub labels: Vec<String>,
    pub running: u32,
    pub slots: u32,
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
}

impl From<FleetStatus> for FleetView {
    fn from(FleetStatus { hosts, depth }: FleetStatus) -> Self {
        let hosts = hosts.into_iter().map(|host| HostView {
            labels: host.labels.iter().map(Into::into).collect(),
            name: host.name,
            state: host.state,
            version: host.version,
            running: host.running,
            slots: host.slots,
            seen_at: host.seen,
        });
        Self { queue_depth: depth.queued, running: depth.running, hosts: hosts.collect() }
    }
}

fn health_of(host: &crate::host::Host) -> Json<Health> {
    let state = host.state();
    let status = if state.draining { "draining" } else { "ok" };
    Json(Health { status, version: env!("CARGO_PKG_VERSION"), running: state.busy })
}

/// Check that this host accepts attempts
///
/// It answers 503 while it drains, cannot reach its store, or is short of disk.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It does", body = Health)))]
pub(super) async fn health(State(host): Shared) -> Answer<Json<Health>> {
    if host.state().draining {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this host is draining"));
    }
    blocking(&host, |host| match host.disk_shortage() {
        Some(why) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why)),
        None => Ok(host.store.depth().map(|_| health_of(host))?),
    })
    .await
}

/// Get Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "OpenMetrics text", content_type = "application/openmetrics-text")))]
pub(super) async fn metrics(State(host): Shared) -> Answer<impl IntoResponse> {
    blocking(&host, |host| Ok(([(CONTENT_TYPE, OPEN_METRICS)], host.render_metrics()))).await
}

/// Get the public keys that sign evidence: this host's, or the whole fleet's
#[utoipa::path(get, path = "/v1/keys", responses((status = 200, description = "For `runnerd verify --key`", content_type = "application/x-pem-file")))]
pub(super) async fn keys(State(host): Shared) -> Answer<impl IntoResponse> {
    let pem = blocking(&host, |host| Ok(host.mode.public_keys(host)?));
    Ok(([(CONTENT_TYPE, "application/x-pem-file")], pem.await?))
}

/// Show the hosts, their load and the queue's depth
#[utoipa::path(get, path = "/v1/fleet", responses((status = 200, description = "The fleet", body = FleetView)))]
pub(super) async fn fleet(State(host): Shared) -> Answer<Json<FleetView>> {
    blocking(&host, |host| Ok(Json(host.mode.status(host)?.into()))).await
}

/// Drain this host
///
/// It accepts and starts no more attempts, finishes those that are running, and exits.
#[utoipa::path(post, path = "/v1/drain", responses((status = 202, description = "It is draining", body = Health)))]
pub(super) async fn drain(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
) -> Answer<(StatusCode, Json<Health>)> {
    blocking(&host, move |host| {
        Ok(host.drain(&caller.name).map(|()| (StatusCode::ACCEPTED, health_of(host)))?)
    })
    .await
}
