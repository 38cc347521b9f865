# shellcheck shell=sh
nested() { unshare --map-root-user --mount --pid --fork --mount-proc "$@"; }
nested mount -t tmpfs own /tmp || broken "it cannot make a sandbox of its own"
if nested mount -o remount,bind,rw /usr 2>/dev/null; then broken "it can make /usr writable"; fi
if nested test -w /proc/sys/kernel/core_pattern; then broken "its root is the host's"; fi
