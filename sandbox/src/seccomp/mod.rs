//! System-call filters.
//!
//! An allowlist answers ENOSYS, so that libraries fall back as they do on an old kernel. A second,
//! short filter answers EPERM to the calls and arguments that are refused on purpose.

mod calls;

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use libc::{NETLINK_AUDIT, NETLINK_NETFILTER, NETLINK_ROUTE};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::Access;
use crate::error::{Result, Step};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

type Rules = BTreeMap<i64, Vec<SeccompRule>>;
type Compiled<T> = std::result::Result<T, BackendError>;

/// Confines an init and all that it starts.
pub(crate) fn confine_sandbox(access: Access) -> Result<()> {
    match access {
        Access::Usual => confine(&programs(), calls::IGNORED, refusals()),
        Access::Nested => confine_nesting(&[NETLINK_ROUTE]),
        // `useradd` and `su` give up unless they can open an audit socket.
        Access::Root => confine_nesting(&[NETLINK_ROUTE, NETLINK_AUDIT]),
    }
}

/// Confines a container engine and its containers. Published ports need the packet filter.
pub(crate) fn confine_engine() -> Result<()> {
    confine_nesting(&[NETLINK_ROUTE, NETLINK_AUDIT, NETLINK_NETFILTER])
}

fn confine_nesting(netlink: &[i32]) -> Result<()> {
    let allowed = [&programs(), calls::NESTING, calls::NEWER_NESTING].concat();
    confine(&allowed, calls::IGNORED, refusals_for_all(netlink))
}

/// Confines a helper: it can neither start a process nor change a file.
pub(crate) fn confine_helper() -> Result<()> {
    confine(calls::BASIC, &[], refusals())
}

/// Confines a jail. What it writes is root's on disk, so nothing there may become set-uid.
pub(crate) fn confine_jail() -> Result<()> {
    confine(&programs(), calls::IGNORED, refusing_modes(&[libc::S_ISUID, libc::S_ISGID]))
}

/// Confines the supervisor. As a jail, and it can neither open the state directory to other users,
/// nor type into the terminal that it shares with root's shell.
pub(crate) fn confine_supervisor() -> Result<()> {
    let modes = [libc::S_ISUID, libc::S_ISGID, libc::S_IXGRP, libc::S_IXOTH];
    let rules = refusing_modes(&modes).and_then(|mut rules| {
        rules.extend(calls::SETTING_ATTRIBUTES.map(|call| (call, Vec::new())));
        let request = |request: libc::Ioctl| when(&[(1, Eq, request as _)]);
        rules.insert(libc::SYS_ioctl, vec![request(libc::TIOCSTI)?, request(libc::TIOCLINUX)?]);
        Ok(rules)
    });
    confine(&[&programs(), calls::IGNORED].concat(), &[], rules)
}

fn programs() -> Vec<i64> {
    [calls::BASIC, calls::ORDINARY, calls::LEGACY].concat()
}

/// Loading a filter sets `no_new_privs`. Of two answers, the later filter's is given.
fn confine(allowed: &[i64], ignored: &[i64], refused: Compiled<Rules>) -> Result<()> {
    seccompiler::apply_filter(&allowlist(allowed, ignored)).step("load the seccomp allowlist")?;
    let refusals = refused.and_then(|rules| -> Compiled<BpfProgram> {
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?.try_into()
    });
    let refusals = refusals.step("compile the seccomp filter")?;
    seccompiler::apply_filter(&refusals).step("load the seccomp filter")
}

/// Compares with ranges of numbers: one comparison for each call takes ten times as long to load.
/// The x32 calls have numbers above every range.
fn allowlist(allowed: &[i64], ignored: &[i64]) -> BpfProgram {
    let op = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| op(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let unknown = || op(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0);
    let mut numbers: Vec<u32> = allowed.iter().map(|&number| number as u32).collect();
    numbers.sort_unstable();
    let mut program = vec![load(4), op(BPF_JMP | BPF_JEQ, AUDIT_ARCH, 1, 0), unknown(), load(0)];
    for range in numbers.chunk_by(|a, b| a + 1 == *b) {
        program.extend([
            op(BPF_JMP | BPF_JGE, range[0], 0, 2),
            op(BPF_JMP | BPF_JGT, range[range.len() - 1], 1, 0),
            op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        ]);
    }
    for &number in ignored {
        // Error number zero skips the call, and is its result.
        let succeed = op(BPF_RET, libc::SECCOMP_RET_ERRNO, 0, 0);
        program.extend([op(BPF_JMP | BPF_JEQ, number as u32, 0, 1), succeed]);
    }
    program.push(unknown());
    program
}

fn when(conditions: &[(u8, SeccompCmpOp, u64)]) -> Compiled<SeccompRule> {
    let condition = |(argument, test, value): &(u8, SeccompCmpOp, u64)| {
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, test.clone(), *value)
    };
    SeccompRule::new(conditions.iter().map(condition).collect::<Compiled<_>>()?)
}

/// The usual refusals, and that of a new mode with any of these bits.
fn refusing_modes(bits: &[libc::mode_t]) -> Compiled<Rules> {
    let mut rules = refusals()?;
    for &(call, argument) in calls::SETTING_MODES {
        let has = |&bit: &libc::mode_t| when(&[(argument, MaskedEq(bit.into()), bit.into())]);
        rules.insert(call, bits.iter().map(has).collect::<Compiled<_>>()?);
    }
    Ok(rules)
}

fn refusals() -> Compiled<Rules> {
    let mut namespaces = Vec::new();
    for flag in calls::NAMESPACE_FLAGS.map(|flag| flag as u64) {
        namespaces.push(when(&[(0, MaskedEq(flag), flag)])?);
    }
    let mut rules = refusals_for_all(&[NETLINK_ROUTE])?;
    rules.extend(calls::NESTING.iter().map(|&call| (call, vec![])));
    rules.extend([(libc::SYS_clone, namespaces.clone()), (libc::SYS_unshare, namespaces)]);
    Ok(rules)
}

fn refusals_for_all(netlink: &[i32]) -> Compiled<Rules> {
    let protocols = netlink.iter().map(|&protocol| (2, Ne, protocol as u64));
    // VSOCK above all: it reaches a hypervisor from any network namespace.
    let sockets = vec![
        when(&calls::SOCKET_FAMILIES.map(|family| (0, Ne, family as u64)))?,
        when(&protocols.chain([(0, Eq, libc::AF_NETLINK as u64)]).collect::<Vec<_>>())?,
    ];
    let mut rules: Rules = calls::REFUSED.iter().map(|&call| (call, vec![])).collect();
    rules.extend([(libc::SYS_socket, sockets.clone()), (libc::SYS_socketpair, sockets)]);
    Ok(rules)
}
