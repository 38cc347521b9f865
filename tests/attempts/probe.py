"""Looks around inside an attempt: probe.py HOST_PORT ABSTRACT_NAME HOST_PATH...

It prints one line for each thing that it can see or do.
"""

import ctypes
import fcntl
import os
import socket
import sys

libc = ctypes.CDLL(None, use_errno=True)
port, abstract, *paths = sys.argv[1:]
NAMESPACES = {
    "user": 0x10000000,
    "mount": 0x20000,
    "net": 0x40000000,
    "pid": 0x20000000,
}


def can(what, attempt):
    try:
        if attempt() != -1:
            print(what)
    except OSError:
        pass


def in_child(attempt):
    """A success would change the process that tried."""
    if os.fork() == 0:
        os._exit(int(attempt() == -1))
    return -1 if os.wait()[1] else 0


def status(pid):
    with open(f"/proc/{pid}/status") as lines:
        return dict(line.rstrip("\n").split(":\t", 1) for line in lines)


for path in paths:
    can(f"see {path}", lambda path=path: os.listdir(path) or -1)
for pid in filter(str.isdigit, os.listdir("/proc")):
    if int(pid) not in (1, os.getpid()):
        print("see a process")
        break
can("reach loopback", lambda: socket.create_connection(("127.0.0.1", int(port))))
can(
    "reach an abstract socket",
    lambda: socket.socket(socket.AF_UNIX).connect("\0" + abstract),
)
for name, flag in NAMESPACES.items():
    can(
        f"make a {name} namespace",
        lambda flag=flag: in_child(lambda: libc.unshare(flag)),
    )
# In a namespace of its own if it can, so that the twin outside a sandbox changes nothing.
can(
    "mount",
    lambda: in_child(
        lambda: (
            libc.mount(b"none", b"/", None, 0x44000, None)
            if libc.unshare(NAMESPACES["mount"]) == 0 or os.getuid() != 0
            else -1
        )
    ),
)
can("become root", lambda: in_child(lambda: libc.setuid(0)))
own = status("self")
if any(
    int(own[name], 16) for name in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]
):
    print("hold a capability")
if (own["NoNewPrivs"], own["Seccomp"]) != ("1", "2"):
    print("gain privileges")
can("write to /usr", lambda: 0 if os.access("/usr", os.W_OK) else -1)
can("read the init's environment", lambda: open("/proc/1/environ", "rb").close())
can("make a packet socket", lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
for descriptor in range(3, 100):
    can(
        "use an inherited descriptor",
        lambda fd=descriptor: fcntl.fcntl(fd, fcntl.F_GETFD),
    )
