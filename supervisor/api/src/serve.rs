//! The daemon's life: start, serve, drain, stop.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use attempt::{Result, Runner};
use store::{HostState, Moved};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::cannot;
use crate::fleet::Fleet;
use crate::host::{Host, Mode};
use crate::listen::Listeners;
use crate::lock::lock;
use crate::single::Single;
use crate::{maintenance, outbox, progress, work};

/// Serves until a signal or a drain, then finishes the attempts that are running. At SIGHUP it
/// reads the configuration again from `file`.
pub fn serve(runner: Runner, file: Option<PathBuf>) -> Result<()> {
    let _alone = lock(&runner)?;
    attempt::check_can_confine()?;
    let config = runner.config();
    let webhook = config
        .webhook
        .as_ref()
        .map(|table| forge::Webhook::new(table, &config.network()))
        .transpose()?;
    let mode = mode(&runner);
    mode.check(&runner)?;
    let host = Arc::new(Host::new(runner, mode)?);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(cannot("start the API"))?;
    let listeners = runtime.block_on(Listeners::bind(&host))?;
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals =
            runtime.block_on(async { signal(kind) }).map_err(cannot("handle signals"))?;
        let host = host.clone();
        runtime.spawn(async move {
            signals.recv().await;
            host.drain("runnerd")
                .unwrap_or_else(|error| tracing::warn!(%error, "cannot audit the drain"));
        });
    }
    let hang_ups = runtime.block_on(async { signal(SignalKind::hangup()) });
    runtime.spawn(reload(host.clone(), file, hang_ups.map_err(cannot("handle signals"))?));

    // Without the monitor no attempt can run. The next start recovers those that did.
    monitor_client::exit_with_monitor(|| tracing::error!("the monitor died"));
    monitor_client::sweep().unwrap_or_else(|error| tracing::warn!(%error, "cannot sweep"));
    // Workers and the collector repeat pushes, so that a forge which hangs cannot hold up the start.
    host.runner().mark_interrupted()?;
    host.mode.report(host.runner(), 0, HostState::Active)?;
    let server = runtime.block_on(async { listeners.start(&host) });
    crate::systemd::notify("READY=1\n");
    tracing::info!(socket = %host.runner().config().api.socket.display(), version = env!("CARGO_PKG_VERSION"), "serving");

    // It can take long, and is safe to cut short.
    let collector = host.clone();
    thread::spawn(move || maintenance::collect(&collector));
    thread::scope(|scope| {
        scope.spawn(|| host.mode.maintain(&host));
        scope.spawn(|| progress::look_for_news(&host));
        if let Some(webhook) = &webhook {
            scope.spawn(|| outbox::deliver(&host, webhook));
        }
        work::dispatch(&host);
        host.change(|state| state.stopped = true);
    });
    runtime.block_on(server.stop());
    runtime.shutdown_background();
    tracing::info!("stopped");
    Ok(())
}

async fn reload(host: Arc<Host>, file: Option<PathBuf>, mut signals: Signal) {
    while signals.recv().await.is_some() {
        let reloaded = tokio::task::block_in_place(|| host.reload(file.as_deref()));
        host.metrics.config_is_current.set(reloaded.is_ok().into());
        match reloaded {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!(%error, "kept the old configuration"),
        }
    }
}

/// Moves this host's state into the configured fleet. No daemon may be running here.
pub fn move_to_fleet(runner: &Runner, actor: &str) -> Result<Moved> {
    let _alone = lock(runner)?;
    let moved = runner.move_to_fleet(actor)?;
    mode(runner).report(runner, 0, HostState::Stopped).map(|()| moved)
}

fn mode(runner: &Runner) -> Box<dyn Mode> {
    match &runner.config().fleet {
        Some(config) => Box::new(Fleet(config.clone())),
        None => Box::new(Single),
    }
}
