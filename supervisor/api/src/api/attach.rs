//! A terminal in a running attempt, over an upgraded connection.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::net::UnixStream;
use utoipa::IntoParams;

use super::attempts::locate;
use super::extract::{AttemptId, Query};
use super::{Answer, Caller, Problem, Shared, blocking};

pub(crate) const PROTOCOL: &str = "runnerd-terminal";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// The shell's `$TERM`.
    term: Option<String>,
}

/// Open a shell in an attempt that runs on this host
///
/// Send `Connection: upgrade` and `Upgrade: runnerd-terminal`. The evidence records the caller.
#[utoipa::path(post, path = "/v1/attempts/{id}/attach", operation_id = "attach", params(("id" = String, Path), Options),
    responses((status = 101, description = "The connection is now the terminal")))]
pub(super) async fn attach(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    AttemptId(id): AttemptId,
    Query(Options { term }): Query<Options>,
    request: Request,
) -> Answer<Response> {
    let upgrades = request.headers().get(UPGRADE).is_some_and(|protocol| protocol == PROTOCOL);
    let stream = blocking(&host, move |host| {
        locate(host, &id)?;
        if !upgrades {
            return Err(Problem::unprocessable(format!("send the header `Upgrade: {PROTOCOL}`")));
        }
        host.runner().attach(&id, &caller.name, term).map_err(|error| match error {
            attempt::Error::Invalid(why) => Problem::new(StatusCode::CONFLICT, why),
            error => error.into(),
        })
    })
    .await?;
    let inside = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream));
    let mut inside = inside.map_err(Problem::internal)?;
    tokio::spawn(async move {
        let mut person = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        tokio::io::copy_bidirectional(&mut person, &mut inside).await.ok()
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)])
        .into_response())
}
