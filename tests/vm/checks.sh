# shellcheck shell=bash
# The checks that every place runs. A place defines `attempt SCRIPT`, which prints a receipt.

# Runs a function, and shows its output only if it fails.
check() {
    local started=$SECONDS status
    (
        set -eo pipefail
        "$@"
    ) >/tmp/check.log 2>&1
    status=$?
    [ $status = 0 ] || echo -n 'not '
    echo "ok - ${place:?}: ${1//_/ }${2:+ $2} ($((SECONDS - started)) s)"
    [ $status = 0 ] || tail -n 60 /tmp/check.log | sed 's/^/    /'
}

# Asks until a command succeeds, for two minutes at most.
eventually() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || return 1
        sleep 0.2
    done
}

# Passes if the receipt on standard input meets a jq condition.
receipt() {
    tee /tmp/receipt.json | jq --exit-status "def met(\$key): any(.notices[]; contains(\$key)); $1" ||
        { cat /tmp/receipt.json && false; }
}

groups_of_attempts() {
    find /sys/fs/cgroup -type d -name 'runnerd-*'
}

a_sandbox_is_running() {
    grep -qs . /dev/null "$(groups_of_attempts | tail -n 1)/sandbox/cgroup.procs"
}

the_demo_runs() {
    runnerd demo
}

the_doctor_passes() {
    runnerd doctor | tee /tmp/doctor.log
    grep 'cgroups  *v2' /tmp/doctor.log
}

memory_is_limited() {
    attempt 'dd if=/dev/zero of=/dev/null count=1 bs=8M || exit 0; dd if=/dev/zero of=/dev/null count=1 bs=200M' |
        receipt '.outcome == "failed" and .ended == "out_of_memory"'
}

processes_are_limited() {
    # shellcheck disable=SC2016 # The sandbox's shell expands these.
    attempt 'start() (for n in $(seq $1); do sleep 60 & done); start 4 && ! start 64' |
        receipt '.outcome == "no_change" and met("limits.pids")'
}

the_cpu_is_limited() {
    # shellcheck disable=SC2016
    attempt 'TIMEFORMAT=%P; share=$( { time timeout 3 sh -c "while :; do :; done"; } 2>&1); echo "$share%"
             [ "${share%.*}" -ge 10 ] && [ "${share%.*}" -le 56 ]' bash |
        receipt '.outcome == "no_change"'
}

the_disk_is_limited() {
    # shellcheck disable=SC2016
    attempt 'fill() { dd if=/dev/zero of=/tmp/fill bs=1M count=$1; }; fill 2 && ! fill 64' |
        receipt '.outcome == "no_change" and met("limits.disk")'
}

the_sandbox_reads_its_limits_and_sees_no_other_group() {
    # shellcheck disable=SC2016
    attempt 'set -ex; cd /sys/fs/cgroup; grep -x 0::/ /proc/self/cgroup
             grep -x 100663296 memory.max; grep -x 40 pids.max; grep -x "50000 100000" cpu.max
             grep " / /sys/fs/cgroup ro,.* cgroup2 " /proc/self/mountinfo
             [ -z "$(find . -mindepth 1 -type d -o -writable)" ]' |
        receipt '.outcome == "no_change"'
}

a_check_freezes_the_sandbox_and_thaws_it() {
    attempt 'sleep 2; echo edit >>file; attempt check && attempt check && attempt check' >/tmp/frozen.json &
    eventually a_sandbox_is_running
    local events frozen=0
    events=$(groups_of_attempts | tail -n 1)/sandbox/cgroup.events
    while [ "$frozen" != 1 ] && { read -r _ && read -r _ frozen; } <"$events"; do sleep 0.02; done
    wait
    [ "$frozen" = 1 ]
    receipt '.outcome == "published"' </tmp/frozen.json
}

nothing_is_left() {
    [ -z "$(groups_of_attempts)" ] && [ -z "$(losetup)" ]
}

no_cgroup_or_loop_device_is_left() {
    eventually nothing_is_left || { groups_of_attempts && losetup && false; }
}

check_limits() {
    check memory_is_limited
    check processes_are_limited
    check the_cpu_is_limited
    check the_disk_is_limited
    check the_sandbox_reads_its_limits_and_sees_no_other_group
    check a_check_freezes_the_sandbox_and_thaws_it
}
