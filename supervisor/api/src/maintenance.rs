//! What a daemon does by the clock: retention.

use std::time::Duration;

use jiff::Timestamp;

use crate::host::Host;

const COLLECT_EVERY: Duration = Duration::from_secs(15 * 60);
/// The cache spares a scratch folder for a minute, so a crash's last ones need a second look.
const SETTLED: Duration = Duration::from_secs(65);

/// Time for a webhook to be sent and a bundle to be fetched, however large the evidence is.
const SPARED: Duration = Duration::from_secs(3600);

pub(crate) fn collect(host: &Host) {
    for pause in [SETTLED].into_iter().chain(std::iter::repeat(COLLECT_EVERY)) {
        collect_once(host);
        if !host.sleep(pause) {
            return;
        }
    }
}

fn collect_once(host: &Host) {
    let mut forgotten = 0;
    let mut records = || {
        // It writes, so it fails on a full store, where retention is needed most.
        let swept = host.store.sweep();
        if let Some(age) = host.runner().config().retention.evidence_age {
            forgotten = host.store.forget_before(Timestamp::now() - age)?;
            host.runner().state().remove_lost(age)?;
        }
        if let Some(size) = host.runner().config().fleet.as_ref().and_then(|it| it.evidence_size) {
            forgotten += host.store.forget_beyond(size.as_u64(), Timestamp::now() - SPARED)?;
        }
        Ok(swept?)
    };
    let collected = host.runner().collect_garbage(None, "runnerd", &mut records);
    host.metrics.gc_failing_steps.set(collected.failures.len() as i64);
    for (step, error) in &collected.failures {
        tracing::warn!(step, error, "cannot collect garbage");
    }
    if collected.bytes_freed > 0 || forgotten > 0 {
        tracing::info!(
            bytes_freed = collected.bytes_freed,
            attempts_forgotten = forgotten,
            "collected garbage"
        );
    }
}
