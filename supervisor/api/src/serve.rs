//! The daemon's life: start, serve, drain, stop.

use std::fs::File;
use std::sync::Arc;
use std::thread;

use attempt::{Error, Result, Runner};
use store::{HostState, Moved};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::cannot;
use crate::host::Host;
use crate::listen::Listeners;
use crate::{maintenance, outbox, work};

/// Serves until a signal or a drain, then finishes the attempts that are running.
pub fn serve(runner: Runner) -> Result<()> {
    let _alone = lock(&runner)?;
    runner.cgroups()?;
    let config = runner.config();
    let webhook = config
        .webhook
        .as_ref()
        .map(|table| forge::Webhook::new(table, &config.network()))
        .transpose()?;
    check_store(&runner)?;
    let host = Arc::new(Host::new(runner)?);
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

    host.runner.cgroups()?.sweep();
    // Workers and the collector repeat pushes, so that a forge which hangs cannot hold up the start.
    host.runner.mark_interrupted()?;
    maintenance::report(&host.runner, 0, HostState::Active)?;
    let server = runtime.block_on(async { listeners.start(&host) });
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
    tracing::info!(socket = %host.runner.config().api.socket.display(), version = env!("CARGO_PKG_VERSION"), "serving");

    // These can take long, and are safe to cut short.
    for task in [maintenance::collect, maintenance::requeue_stranded] {
        let host = host.clone();
        thread::spawn(move || task(&host));
    }
    thread::scope(|scope| {
        scope.spawn(|| maintenance::keep_reporting(&host));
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

/// Moves this host's state into the configured fleet. No daemon may be running here.
pub fn move_to_fleet(runner: &Runner, actor: &str) -> Result<Moved> {
    let _alone = lock(runner)?;
    let moved = runner.move_to_fleet(actor)?;
    maintenance::report(runner, 0, HostState::Stopped).map(|()| moved)
}

/// Reaches the store before anything is promised, and leaves no accepted attempt behind in another.
fn check_store(runner: &Runner) -> Result<()> {
    let store = runner.store()?;
    store.depth()?;
    let local = if store.fleet().is_some() { runner.local_store()? } else { None };
    match local
        .map(|store| store.depth())
        .transpose()?
        .map_or(0, |depth| depth.queued + depth.running)
    {
        0 => Ok(()),
        waiting => Err(Error::Invalid(format!(
            "{waiting} attempts are still in this host's own queue; run `runnerd fleet move` first"
        ))),
    }
}

/// A POSIX lock, which unlike an flock no child shares, so it ends with this very process.
fn lock(runner: &Runner) -> Result<File> {
    use rustix::fs::{FlockOperation, fcntl_lock};
    use rustix::io::Errno;
    let folder = runner.state().path();
    let file = File::create(folder.join("daemon.lock")).map_err(cannot("create daemon.lock"))?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(file),
        Err(Errno::AGAIN | Errno::ACCESS) => Err(Error::Invalid(format!(
            "another daemon is already running on the state directory {}; stop it with `runnerd drain`",
            folder.display()
        ))),
        Err(cause) => Err(cannot("lock daemon.lock")(cause.into())),
    }
}
