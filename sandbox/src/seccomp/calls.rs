//! Which system calls are allowed.
//!
//! Left out on purpose, so that they answer ENOSYS: `clone3`, whose flags a filter cannot read;
//! io_uring, whose operations no filter sees; and the key rings, which no namespace covers.

use libc::*;

/// What a network program with one thread needs.
#[rustfmt::skip]
pub(super) const BASIC: &[i64] = &[
    // Descriptors that it holds, and files that it reads.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_close, SYS_dup, SYS_dup3,
    SYS_fcntl, SYS_ioctl, SYS_lseek, SYS_openat, SYS_fstat, SYS_newfstatat, SYS_statx,
    SYS_getdents64, SYS_readlinkat, SYS_pipe2, SYS_splice,
    // Sockets.
    SYS_socket, SYS_socketpair, SYS_bind, SYS_connect, SYS_accept4, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
    SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
    // Waiting.
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2, SYS_ppoll,
    SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_gettimeofday,
    SYS_sched_yield, SYS_restart_syscall,
    // Memory.
    SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_madvise,
    // Itself.
    SYS_exit, SYS_exit_group, SYS_getpid, SYS_gettid, SYS_getrandom, SYS_uname, SYS_prlimit64,
    SYS_sched_getaffinity, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
    SYS_tgkill, SYS_prctl, SYS_seccomp,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")] SYS_poll,
];

/// What compilers, test suites, databases and debuggers need besides.
#[rustfmt::skip]
pub(super) const ORDINARY: &[i64] = &[
    // Files.
    SYS_openat2, SYS_close_range, SYS_preadv, SYS_preadv2, SYS_pwrite64, SYS_pwritev, SYS_pwritev2,
    SYS_sendfile, SYS_copy_file_range, SYS_tee, SYS_fadvise64, SYS_fallocate, SYS_readahead,
    SYS_truncate, SYS_ftruncate, SYS_flock, SYS_fsync, SYS_fdatasync, SYS_sync_file_range,
    SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_chdir, SYS_fchdir, SYS_getcwd,
    SYS_umask, SYS_mkdirat, SYS_mknodat, SYS_linkat, SYS_symlinkat, SYS_unlinkat, SYS_renameat,
    SYS_renameat2, SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_memfd_create, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr,
    SYS_flistxattr, SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr,
    SYS_fremovexattr, SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch, SYS_io_setup,
    SYS_io_destroy, SYS_io_submit, SYS_io_cancel, SYS_io_getevents,
    // Processes. The second filter reads the flags of `clone` and `unshare`.
    SYS_clone, SYS_unshare, SYS_execve, SYS_execveat, SYS_wait4, SYS_waitid, SYS_kill, SYS_tkill,
    SYS_pidfd_open, SYS_pidfd_send_signal, SYS_getppid, SYS_getpgid, SYS_setpgid, SYS_getsid,
    SYS_setsid, SYS_set_tid_address, SYS_set_robust_list, SYS_get_robust_list, SYS_rseq,
    SYS_futex_waitv, SYS_membarrier, SYS_personality, SYS_ptrace, SYS_process_vm_readv,
    SYS_process_vm_writev, SYS_landlock_create_ruleset, SYS_landlock_add_rule,
    SYS_landlock_restrict_self,
    // Identity. With no capability these can only give things up.
    SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid, SYS_getegid, SYS_getresgid, SYS_getgroups,
    SYS_setuid, SYS_setreuid, SYS_setresuid, SYS_setfsuid, SYS_setgid, SYS_setregid, SYS_setresgid,
    SYS_setfsgid, SYS_setgroups, SYS_capget, SYS_capset,
    // Scheduling and use of resources.
    SYS_getpriority, SYS_setpriority, SYS_ioprio_get, SYS_ioprio_set, SYS_getrlimit, SYS_setrlimit,
    SYS_getrusage, SYS_times, SYS_sysinfo, SYS_getcpu, SYS_sched_setaffinity, SYS_sched_getparam,
    SYS_sched_setparam, SYS_sched_getscheduler, SYS_sched_setscheduler, SYS_sched_getattr,
    SYS_sched_setattr, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_sched_rr_get_interval,
    // Signals and time.
    SYS_rt_sigpending, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_signalfd4, SYS_pselect6, SYS_clock_getres, SYS_getitimer,
    SYS_setitimer, SYS_timer_create, SYS_timer_delete, SYS_timer_getoverrun, SYS_timer_gettime,
    SYS_timer_settime, SYS_timerfd_create, SYS_timerfd_gettime, SYS_timerfd_settime,
    // Memory.
    SYS_msync, SYS_mincore, SYS_mlock, SYS_mlock2, SYS_mlockall, SYS_munlock, SYS_munlockall,
    SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_get_mempolicy, SYS_set_mempolicy,
    SYS_mbind,
    // Servers, and messages within the IPC namespace.
    SYS_listen, SYS_accept, SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semget, SYS_semop,
    SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open,
    SYS_mq_unlink, SYS_mq_timedsend, SYS_mq_timedreceive, SYS_mq_notify, SYS_mq_getsetattr,
];

/// Older forms of the calls above, which newer architectures lack.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub(super) const LEGACY: &[i64] = &[
    SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents, SYS_mkdir,
    SYS_rmdir, SYS_mknod, SYS_link, SYS_symlink, SYS_unlink, SYS_rename, SYS_chmod, SYS_chown,
    SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat, SYS_dup2, SYS_pipe, SYS_select,
    SYS_epoll_create, SYS_eventfd, SYS_signalfd, SYS_inotify_init, SYS_fork, SYS_vfork, SYS_getpgrp,
    SYS_pause, SYS_alarm, SYS_time, SYS_arch_prctl,
];

#[cfg(not(target_arch = "x86_64"))]
pub(super) const LEGACY: &[i64] = &[];

/// Calls that succeed and do nothing. They would flush the host's disks, and nothing that a sandbox
/// writes has to survive a power cut.
pub(super) const IGNORED: &[i64] = &[SYS_sync, SYS_syncfs];

/// Calls that answer EPERM, so that a program says "not permitted" and not "not implemented".
pub(super) const REFUSED: &[i64] = &[SYS_bpf, SYS_perf_event_open];

/// So do these, except in a sandbox that may make namespaces.
pub(super) const NESTING: &[i64] =
    &[SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_sethostname];

/// Only such a sandbox has these.
#[rustfmt::skip]
pub(super) const NEWER_NESTING: &[i64] = &[
    SYS_open_tree, SYS_move_mount, SYS_mount_setattr, SYS_fsopen, SYS_fsconfig, SYS_fsmount,
    SYS_fspick, SYS_setdomainname,
];

pub(super) const NAMESPACE_FLAGS: [c_int; 7] = [
    CLONE_NEWUSER,
    CLONE_NEWNS,
    CLONE_NEWPID,
    CLONE_NEWNET,
    CLONE_NEWIPC,
    CLONE_NEWUTS,
    CLONE_NEWCGROUP,
];

/// Netlink only for some protocols. Its routing protocol lists the interfaces.
pub(super) const SOCKET_FAMILIES: [c_int; 4] = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];

/// Each call that sets a mode, and which of its arguments that is.
pub(super) const SETTING_MODES: &[(i64, u8)] = &[
    (SYS_fchmod, 1),
    (SYS_fchmodat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_chmod, 1),
];

/// An access control list is an attribute, and sets the mode too.
pub(super) const SETTING_ATTRIBUTES: [i64; 3] = [SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr];
