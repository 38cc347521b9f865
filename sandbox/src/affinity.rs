//! Which CPUs a sandbox runs on. `nproc`, Go and Rust size their work by them.
//!
//! This is a hint and not the limit: a process may widen its affinity, and keeps its CPU quota.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::error::{Result, Step};
use crate::lease::Lease;

/// The CPUs of one sandbox, which count as taken while this value lives.
#[derive(Debug, Default)]
pub(crate) struct Affinity {
    /// Empty if the sandbox may have all that the runner has.
    pub(crate) cpus: Vec<usize>,
    _lease: Option<Lease>,
}

impl Affinity {
    /// Takes the `count` CPUs of this thread's that the fewest other sandboxes have.
    pub(crate) fn lease(count: usize) -> Result<Self> {
        let own = sched_getaffinity(Pid::from_raw(0)).step("read the CPU affinity")?;
        let own: Vec<_> = (0..CpuSet::count()).filter(|&cpu| own.is_set(cpu) == Ok(true)).collect();
        if count >= own.len() {
            return Ok(Self::default());
        }
        let lease = Lease::open("cpus.lock")?;
        let cpus = choose(&own, count, |slot| lease.take(slot, 1))?;
        Ok(Self { cpus, _lease: Some(lease) })
    }
}

/// Each CPU has one slot in every round, and no round is entered while an earlier one has room.
fn choose(
    own: &[usize],
    count: usize,
    mut take: impl FnMut(u32) -> Result<bool>,
) -> Result<Vec<usize>> {
    let (mut cpus, mut round) = (Vec::new(), 0);
    while cpus.len() < count {
        for &cpu in own {
            let slot = (round * CpuSet::count() + cpu) as u32;
            if cpus.len() < count && !cpus.contains(&cpu) && take(slot)? {
                cpus.push(cpu);
            }
        }
        round += 1;
    }
    Ok(cpus)
}

/// Keeps the calling thread, and all that it starts, on `cpus`.
pub(crate) fn apply(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    cpus.iter()
        .try_for_each(|&cpu| set.set(cpu))
        .and_then(|()| sched_setaffinity(Pid::from_raw(0), &set))
        .step("set the CPU affinity")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn no_cpu_is_shared_while_another_has_fewer_sandboxes() {
        let mut taken = HashSet::new();
        let mut next = || super::choose(&[1, 4, 5], 2, |slot| Ok(taken.insert(slot))).unwrap();
        assert_eq!([next(), next(), next(), next()], [[1, 4], [5, 1], [4, 5], [1, 4]]);
    }
}
