//! Holds one evaluation to its limits.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{collector, memory_in_use};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;

/// Evaluations that the host starts inside one another do use the native stack.
const MAX_NESTING: usize = 32;
/// What an evaluation may use when the memory was full before it started, so that it can free some.
const HEADROOM: usize = 64 << 10;
const TICKS_PER_CLOCK_READ: u32 = 16;

thread_local! {
    static NESTING: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Meter {
    limits: Limits,
    interrupt: Arc<AtomicBool>,
    started: Instant,
    /// The host's time that does not count.
    excused: Duration,
    ticks: u32,
    /// The most memory that may be in use after a collection.
    ceiling: usize,
    /// The memory in use at which to collect and compare with `ceiling`.
    check_at: usize,
    /// What the evaluator's own stacks take.
    pub(crate) stack_bytes: usize,
}

impl Meter {
    pub(crate) fn start(limits: Limits, interrupt: Arc<AtomicBool>) -> Result<Self> {
        if NESTING.get() == MAX_NESTING {
            let message = format!("more than {MAX_NESTING} evaluations run inside one another");
            return Err(Error::of(ErrorKind::Depth, message));
        }
        if memory_in_use() + HEADROOM > limits.memory {
            collector::collect();
        }
        // No allocation can be larger than `isize::MAX`.
        let ceiling = limits.memory.clamp(memory_in_use() + HEADROOM, isize::MAX as usize);
        NESTING.set(NESTING.get() + 1);
        Ok(Self {
            limits,
            interrupt,
            started: Instant::now(),
            excused: Duration::ZERO,
            ticks: 0,
            ceiling,
            check_at: ceiling,
            stack_bytes: 0,
        })
    }

    /// Called for each step of a loop whose work is not bounded by the memory in use.
    pub(crate) fn tick(&mut self) -> Result<()> {
        if self.ticks.is_multiple_of(TICKS_PER_CLOCK_READ) {
            self.check_time()?;
        }
        self.ticks = self.ticks.wrapping_add(1);
        self.reserve(0)
    }

    /// Called before allocating `bytes` at once.
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<()> {
        let needed = || memory_in_use().saturating_add(self.stack_bytes).saturating_add(bytes);
        if needed() <= self.check_at && !collector::is_due() {
            return Ok(());
        }
        collector::collect();
        let needed = needed();
        if needed > self.ceiling {
            let limit = self.limits.memory as f64 / f64::from(1 << 20);
            let message = format!("the program needs more than {limit} MiB of memory");
            return Err(Error::of(ErrorKind::Memory, message));
        }
        // A program just under the ceiling would otherwise collect at every step.
        self.check_at = self.ceiling.max(needed.saturating_add(self.ceiling / 16));
        Ok(())
    }

    pub(crate) fn check_depth(&self, depth: usize) -> Result<()> {
        if depth <= self.limits.depth {
            return Ok(());
        }
        let message = format!(
            "more than {} calls are unfinished: end the recursion, or make it a tail call",
            self.limits.depth
        );
        Err(Error::of(ErrorKind::Depth, message))
    }

    /// Runs the host's code, unless the evaluation is out of time or was interrupted.
    pub(crate) fn in_host<T>(&mut self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_time()?;
        let before = Instant::now();
        let result = action();
        if !self.limits.count_host_time {
            self.excused += before.elapsed();
        }
        result
    }

    fn check_time(&self) -> Result<()> {
        if self.interrupt.load(Ordering::Relaxed) {
            return Err(Error::of(ErrorKind::Interrupted, "interrupted"));
        }
        if self.started.elapsed().saturating_sub(self.excused) > self.limits.time {
            let message = format!("the program ran for more than {:?}", self.limits.time);
            return Err(Error::of(ErrorKind::Time, message));
        }
        Ok(())
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        NESTING.set(NESTING.get() - 1);
    }
}
