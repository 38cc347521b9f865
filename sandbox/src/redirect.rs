//! Giving one listener the connections to a port of many addresses, without binding that port.
//!
//! A listener on port 443 of any address would keep a test from listening on `0.0.0.0:443`. A BPF
//! `sk_lookup` program picks the socket for a new connection before the kernel looks at ports.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use crate::sys::{self, Instruction};

/// It is in force until the descriptor that is returned, or the listener, is closed.
pub(crate) fn attach(
    namespace: BorrowedFd<'_>,
    from: SocketAddrV4,
    listener: BorrowedFd<'_>,
) -> io::Result<OwnedFd> {
    let map = sys::bpf_socket_map(listener)?;
    let program = sys::bpf_load_sk_lookup(&program(from, map.as_fd()))?;
    sys::bpf_attach_sk_lookup(program.as_fd(), namespace)
}

/// Assigns the socket in `map` to TCP connections to `from`'s port, anywhere in its /16.
fn program(from: SocketAddrV4, map: BorrowedFd<'_>) -> Vec<Instruction> {
    // Operations.
    const COPY: u8 = 0xbf;
    const SET: u8 = 0xb7;
    const ADD: u8 = 0x07;
    const AND: u8 = 0x57;
    const LOAD: u8 = 0x61;
    const STORE: u8 = 0x62;
    const SET_WIDE: u8 = 0x18;
    const LEAVE_IF: u8 = 0x15;
    const LEAVE_UNLESS: u8 = 0x55;
    const CALL: u8 = 0x85;
    const EXIT: u8 = 0x95;
    // Offsets in `struct bpf_sk_lookup`. `local_ip4` is zero for IPv6.
    const PROTOCOL: i16 = 12;
    const LOCAL_IP4: i16 = 40;
    const LOCAL_PORT: i16 = 60;
    // The kernel's helpers and constants.
    const MAP_LOOKUP_ELEM: i32 = 1;
    const SK_RELEASE: i32 = 86;
    const SK_ASSIGN: i32 = 124;
    const PSEUDO_MAP_FD: u8 = 1;
    const SK_PASS: i32 = 1;

    let op = |code, target: u8, source: u8, offset, value| Instruction {
        code,
        registers: source << 4 | target,
        offset,
        value,
    };
    let [first, second, ..] = from.ip().octets();
    let mut program = vec![
        op(COPY, 6, 1, 0, 0),
        op(LOAD, 2, 6, PROTOCOL, 0),
        op(LEAVE_UNLESS, 2, 0, 0, libc::IPPROTO_TCP),
        op(LOAD, 2, 6, LOCAL_PORT, 0),
        op(LEAVE_UNLESS, 2, 0, 0, from.port().into()),
        op(LOAD, 2, 6, LOCAL_IP4, 0),
        op(AND, 2, 0, 0, i32::from_ne_bytes([0xff, 0xff, 0, 0])),
        op(LEAVE_UNLESS, 2, 0, 0, i32::from_ne_bytes([first, second, 0, 0])),
        // The socket at key 0, which is on the stack.
        op(STORE, 10, 0, -4, 0),
        op(COPY, 2, 10, 0, 0),
        op(ADD, 2, 0, 0, -4),
        op(SET_WIDE, 1, PSEUDO_MAP_FD, 0, map.as_raw_fd()),
        op(0, 0, 0, 0, 0),
        op(CALL, 0, 0, 0, MAP_LOOKUP_ELEM),
        op(LEAVE_IF, 0, 0, 0, 0),
        op(COPY, 7, 0, 0, 0),
        op(COPY, 1, 6, 0, 0),
        op(COPY, 2, 7, 0, 0),
        op(SET, 3, 0, 0, 0),
        op(CALL, 0, 0, 0, SK_ASSIGN),
        op(COPY, 1, 7, 0, 0),
        op(CALL, 0, 0, 0, SK_RELEASE),
    ];
    for (to_the_end, instruction) in (0..).zip(program.iter_mut().rev()) {
        if matches!(instruction.code, LEAVE_IF | LEAVE_UNLESS) {
            instruction.offset = to_the_end;
        }
    }
    program.extend([op(SET, 0, 0, 0, SK_PASS), op(EXIT, 0, 0, 0, 0)]);
    program
}
