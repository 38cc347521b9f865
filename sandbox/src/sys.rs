//! The system calls that no safe wrapper covers.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use linux_raw_sys::loop_device::{
    LO_FLAGS_AUTOCLEAR, LOOP_CONFIGURE, LOOP_CTL_GET_FREE, loop_config,
};
use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

/// Sets `MOUNT_ATTR_*` flags on a mount and, if `recursive`, on all beneath it.
pub(crate) fn set_mount_attributes(
    mount: BorrowedFd<'_>,
    attr_set: u64,
    id_map: Option<BorrowedFd<'_>>,
    recursive: bool,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: attr_set | id_map.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: 0,
        userns_fd: id_map.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the path and the structure outlive the call, and `size` is the structure's.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const attributes, size)
    };
    Ok(Errno::result(result).map(drop)?)
}

/// Closes all that the process inherited above standard error. Call it first thing.
pub(crate) fn close_inherited() -> io::Result<()> {
    // SAFETY: the process has opened nothing yet, so no value owns one of these descriptors.
    let result = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    Ok(Errno::result(result).map(drop)?)
}

/// Undoes what a shell or `nohup` ignored, since that would outlive `exec`.
pub(crate) fn restore_default_signals() {
    // The kernel's `sigaction`, all zero. The C library's own call refuses two of the signals.
    let default = [0u64; 4];
    for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the call reads the array, which outlives it, and the default action runs none of
        // our code. Signals that cannot be set only fail.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, &raw const default, 0usize, 8usize)
        };
    }
}

/// Lets SIGHUP, SIGINT and SIGTERM pass without effect. Unlike ignoring them, it ends at `exec`.
pub fn ignore_requests_to_stop() -> io::Result<()> {
    extern "C" fn nothing(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler does nothing, and the earlier one is not used.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}

pub fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Runs `work` with the id of a child that sleeps in a new user namespace, and those of `flags`.
pub(crate) fn with_new_user_namespace<T>(flags: i32, work: impl FnOnce(Pid) -> T) -> io::Result<T> {
    extern "C" fn sleep(_: *mut libc::c_void) -> libc::c_int {
        loop {
            // SAFETY: the call takes no address.
            unsafe { libc::syscall(libc::SYS_ppoll, 0usize, 0usize, 0usize, 0usize, 0usize) };
        }
    }
    // A panic in `work` must not free it.
    let mut stack = std::mem::ManuallyDrop::new(Vec::<u128>::with_capacity(4 << 10));
    // Sharing the memory saves copying its page tables, and the faults after that.
    let flags = flags | libc::CLONE_NEWUSER | libc::CLONE_VM | libc::SIGCHLD;
    // SAFETY: the child only sleeps, on a stack of its own that is freed after it is reaped.
    let child = unsafe {
        let top = stack.as_mut_ptr().add(stack.capacity());
        libc::clone(sleep, top.cast(), flags, std::ptr::null_mut())
    };
    let child = Pid::from_raw(Errno::result(child)?);
    let result = work(child);
    kill(child, Signal::SIGKILL).and_then(|()| waitpid(child, None))?;
    drop(std::mem::ManuallyDrop::into_inner(stack));
    Ok(result)
}

/// The number of a loop device that was free a moment ago.
pub(crate) fn free_loop_device(control: BorrowedFd<'_>) -> nix::Result<i32> {
    // SAFETY: the request takes no argument.
    Errno::result(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE as _) })
}

/// Backs a loop device with a file until the device's last user is gone.
pub(crate) fn attach_loop_device(device: BorrowedFd<'_>, file: BorrowedFd<'_>) -> nix::Result<()> {
    // SAFETY: the structure holds only integers, and zero is each one's default.
    let mut config: loop_config = unsafe { std::mem::zeroed() };
    config.fd = file.as_raw_fd() as u32;
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR as u32;
    // SAFETY: the request reads one `loop_config`, which outlives the call.
    let result = unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE as _, &raw const config) };
    Errno::result(result).map(drop)
}

/// Stops an ext4 file system at once, so that unmounting it writes nothing back.
pub(crate) fn abandon_ext4(directory: BorrowedFd<'_>) -> nix::Result<()> {
    const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;
    const NO_LOG_FLUSH: u32 = 2;
    // SAFETY: the request reads one `u32`, which is static.
    let result =
        unsafe { libc::ioctl(directory.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &NO_LOG_FLUSH) };
    Errno::result(result).map(drop)
}

/// Brings up the loopback device of the namespace that `socket` was made in.
pub(crate) fn raise_loopback(socket: BorrowedFd<'_>) -> nix::Result<()> {
    let ifr_name = std::array::from_fn(|at| b"lo".get(at).map_or(0, |byte| *byte as _));
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let (request, argument) = (libc::SIOCSIFFLAGS, libc::ifreq { ifr_name, ifr_ifru });
    // SAFETY: the request reads one `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &raw const argument) };
    Errno::result(result).map(drop)
}

/// Drops a capability from the bounding set. Returns false if the kernel has no such number.
pub(crate) fn drop_bounding_capability(number: u8) -> nix::Result<bool> {
    // SAFETY: the operation takes only integers.
    let result =
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, libc::c_ulong::from(number), 0, 0, 0) };
    match Errno::result(result) {
        Err(Errno::EINVAL) => Ok(false),
        result => result.map(|_| true),
    }
}

/// `struct bpf_insn`.
#[repr(C)]
pub(crate) struct Instruction {
    pub(crate) code: u8,
    pub(crate) registers: u8,
    pub(crate) offset: i16,
    pub(crate) value: i32,
}

const BPF_SK_LOOKUP: u32 = 36;

/// A `BPF_MAP_TYPE_SOCKMAP` that holds `socket` at key 0.
pub(crate) fn bpf_socket_map(socket: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    const MAP_CREATE: i32 = 0;
    const MAP_UPDATE_ELEM: i32 = 2;
    const SOCKMAP: u32 = 15;
    // SAFETY: the type, the sizes of a key and a value, and the length are no addresses, and the
    // command returns a new descriptor.
    let map = unsafe { OwnedFd::from_raw_fd(bpf(MAP_CREATE, &[SOCKMAP, 4, 8, 1])?) };
    let (key, value) = (0_u32, socket.as_raw_fd() as u64);
    let update = [map.as_raw_fd() as u64, &raw const key as u64, &raw const value as u64];
    // SAFETY: the key and the value have the map's sizes, and outlive the call.
    unsafe { bpf(MAP_UPDATE_ELEM, &update) }?;
    Ok(map)
}

/// Has the kernel verify and compile a `BPF_PROG_TYPE_SK_LOOKUP`.
pub(crate) fn bpf_load_sk_lookup(program: &[Instruction]) -> io::Result<OwnedFd> {
    const PROG_LOAD: i32 = 5;
    #[repr(C)]
    struct Load {
        kind: u32,
        length: u32,
        instructions: u64,
        license: u64,
        unused: [u32; 11],
        attach_type: u32,
    }
    let load = Load {
        kind: 30,
        length: program.len() as u32,
        instructions: program.as_ptr() as u64,
        license: c"".as_ptr() as u64,
        unused: [0; 11],
        attach_type: BPF_SK_LOOKUP,
    };
    // SAFETY: the instructions and the text outlive the call, which returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &load)?) })
}

/// Runs `program` in a network namespace until the descriptor that is returned is closed.
pub(crate) fn bpf_attach_sk_lookup(
    program: BorrowedFd<'_>,
    namespace: BorrowedFd<'_>,
) -> io::Result<OwnedFd> {
    const LINK_CREATE: i32 = 28;
    let link = [program.as_raw_fd() as u32, namespace.as_raw_fd() as u32, BPF_SK_LOOKUP, 0];
    // SAFETY: the fields are no addresses, and the command returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(bpf(LINK_CREATE, &link)?) })
}

/// # Safety
///
/// `attributes` is the start of the command's `bpf_attr`, and each address in it is valid.
unsafe fn bpf<T>(command: i32, attributes: &T) -> io::Result<i32> {
    let (address, size) = (std::ptr::from_ref(attributes), size_of::<T>());
    // SAFETY: the kernel reads `size` bytes, and takes the rest of the union for zero.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, address, size) };
    Ok(Errno::result(result)? as i32)
}

/// Returns the free pages of the heap to the kernel.
pub fn trim_heap() {
    // SAFETY: it takes no pointer, and touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
