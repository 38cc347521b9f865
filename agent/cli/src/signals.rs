//! Signals, as flags that the work looks at.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_runtime::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

#[derive(Clone, Default)]
pub(crate) struct Signals {
    /// Any of them ends what is being done.
    pub(crate) interrupt: Arc<AtomicBool>,
    /// All but Ctrl-C also end a chat.
    end: Arc<AtomicBool>,
}

impl Signals {
    pub(crate) fn catch(&self) -> Result<()> {
        let ending = [SIGTERM].into_iter().chain((!ignores_hang_ups()).then_some(SIGHUP));
        let flags = ending.flat_map(|signal| [(signal, &self.end), (signal, &self.interrupt)]);
        for (signal, flag) in flags.chain([(SIGINT, &self.interrupt)]) {
            let caught = signal_hook::flag::register(signal, flag.clone());
            caught
                .map_err(|cause| Error::Failed(format!("cannot catch signal {signal}: {cause}")))?;
        }
        Ok(())
    }

    /// Ctrl-C ends the command too.
    pub(crate) fn catch_all_as_ending(&self) -> Result<()> {
        let caught = signal_hook::flag::register(SIGINT, self.end.clone());
        caught.map_err(|cause| Error::Failed(format!("cannot catch signal {SIGINT}: {cause}")))?;
        self.catch()
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::SeqCst)
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.end.load(Ordering::SeqCst)
    }

    /// Forgets a Ctrl-C, so that the next turn can start.
    pub(crate) fn resume(&self) {
        self.interrupt.store(false, Ordering::SeqCst);
        self.interrupt.fetch_or(self.is_ending(), Ordering::SeqCst);
    }
}

/// As under `nohup`.
fn ignores_hang_ups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}
