# shellcheck shell=sh
# Where dash gives up at a refused fork, bash waits and tries again, so the sleepers end soon.
start() (
    left=$1
    while [ "$left" != 0 ]; do
        sleep 10 >/dev/null 2>&1 &
        left=$((left - 1))
    done
    set -- /proc/[0-9]*
    [ $# -gt "$enough" ]
)

enough=2 && start 2
if enough=32 && start 40; then broken "over 32 processes ran under a limit of 24"; fi
