#!/bin/bash
# The three places where runnerd finds itself on cgroup v2, each of which gets its groups in another
# way, and one with containers.
# shellcheck disable=SC2317 # The checks call the functions that a place defines.
# shellcheck source=tests/vm/checks.sh
. /vm/checks.sh

attempt() {
    runnerd run --json --repo /srv/repo -- "${2:-sh}" -c "$1" || true
}

# Passes if the running attempt's group lies in a group that matches a pattern.
its_groups_are_beneath() {
    attempt 'sleep 3' >/dev/null &
    eventually a_sandbox_is_running
    groups_of_attempts | grep -x "/sys/fs/cgroup/$1/runnerd-[0-9a-f]*"
    wait
}

parent_of() {
    cut -d ' ' -f 4 "/proc/$1/stat"
}

a_killed_run_is_swept_up() {
    runnerd run --repo /srv/repo -- sleep 100 &
    eventually a_sandbox_is_running
    # The broker's parent is the monitor, and that one's the supervisor.
    kill -KILL "$(parent_of "$(parent_of "$(<"$(groups_of_attempts | tail -n 1)/helper/cgroup.procs")")")"
    wait
    runnerd gc
    runnerd list --json --limit 1 | receipt '.[0].ended == "interrupted"'
}

the_package_installs() {
    dpkg --install /vm/runnerd.deb
    cat >>/etc/runnerd/config.toml <<END
limits = { memory = "96MiB", pids = 40, cpus = 0.5, disk = "32MiB", timeout = "3m" }
api.repos = ["/srv/"]
END
    git init --quiet /srv/repo
    echo text >/srv/repo/file
    git -C /srv/repo add file
    git -C /srv/repo -c user.name=Test -c user.email=test@example.com commit --quiet --message Start
}

# Without systemd: a top-level group.

# Runs a script as a container would: in the group `box`, which it takes for the top.
in_a_container() {
    (
        echo 0 >/sys/fs/cgroup/box/cgroup.procs
        exec unshare --cgroup --mount sh -ec \
            "umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup; $1" - "${@:2}"
    )
}

in_a_container_it_must_be_alone_and_stays_in_its_group() {
    mkdir /sys/fs/cgroup/box
    in_a_container 'runnerd run --json --repo /srv/repo -- true || true' |
        receipt '.outcome == "rejected" and (.error | contains("only process"))'
    runnerd() { in_a_container 'exec runnerd "$@"' "$@"; }
    its_groups_are_beneath box
    rmdir /sys/fs/cgroup/box/runner /sys/fs/cgroup/box
}

bare() {
    # Nothing else does these here.
    modprobe loop
    # shellcheck disable=SC2016 # This is `ip link set lo up`, in a guest that has no `ip`.
    perl -e 'socket(S, 2, 2, 0) && ioctl(S, 0x8914, $request = pack("a16 s x22", "lo", 1)) || die $!'
    check the_demo_runs
    check the_doctor_passes
    check its_groups_are_beneath runnerd
    check_limits
    check in_a_container_it_must_be_alone_and_stays_in_its_group
    check a_killed_run_is_swept_up
    check no_cgroup_or_loop_device_is_left
    rmmod loop
}

# Under sudo in a login session: a transient scope.

sudo_in_a_session() {
    su --login operator --command "grep -q 'session-.*scope' /proc/self/cgroup && sudo runnerd ${*@Q}"
}

login() (
    useradd --create-home --no-user-group --shell /bin/bash operator
    echo 'operator ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/operator
    runnerd() { sudo_in_a_session "$@"; }
    check the_demo_runs
    check the_doctor_passes
    check its_groups_are_beneath 'system.slice/runnerd-[0-9]*.scope'
    check_limits
    check a_killed_run_is_swept_up
    check no_cgroup_or_loop_device_is_left
)

# The packaged service: a delegated group.

api() {
    curl --silent --show-error --fail-with-body --unix-socket /run/runnerd.sock \
        --header 'Content-Type: application/json' "http://localhost/v1/attempts$1" "${@:2}"
}

submit() {
    jq --null-input --arg script "$1" --arg shell "${2:-sh}" '{repo: "/srv/repo", command: [$shell, "-c", $script]}' |
        api '' --data @- | jq --raw-output .attempt
}

receipt_of() {
    # The stream of events ends with the attempt.
    api "/$1/events" --max-time 180 >/dev/null
    eventually is_finished "$1"
    jq .receipt /tmp/attempt.json
}

is_finished() {
    api "/$1" >/tmp/attempt.json && grep -q '"state": *"finished"' /tmp/attempt.json
}

daemon_pid() {
    systemctl show --property MainPID --value runnerd
}

has_restarted() {
    [ "$(daemon_pid)" != "$1" ] && systemctl --quiet is-active runnerd
}

the_service_reports_ready() {
    systemctl is-enabled runnerd
    systemctl start runnerd || { journalctl --unit runnerd --lines 20 && false; }
    curl --silent --fail --unix-socket /run/runnerd.sock http://localhost/healthz
}

an_upgrade_lets_the_running_attempt_finish() {
    local id old
    id=$(submit 'sleep 25; attempt check && echo edit >>file') old=$(daemon_pid)
    eventually a_sandbox_is_running
    dpkg --install /vm/runnerd.deb
    a_sandbox_is_running
    eventually has_restarted "$old"
    receipt_of "$id" | receipt '.outcome == "published"'
}

a_killed_daemon_comes_back() {
    local id old
    id=$(submit 'sleep 100') old=$(daemon_pid)
    eventually a_sandbox_is_running
    kill -KILL "$old"
    eventually has_restarted "$old"
    receipt_of "$id" | receipt '.ended == "interrupted"'
    attempt 'echo edit >>file' | receipt '.outcome == "published"'
}

removing_the_package_stops_the_service() {
    dpkg --purge runnerd
    [ ! -e /sys/fs/cgroup/system.slice/runnerd.service ]
    [ -d /var/lib/runnerd/keys ]
}

service() (
    attempt() { receipt_of "$(submit "$@")"; }
    # The daemon has no demo or doctor, so these run in a unit that is delegated as it is.
    runnerd() { systemd-run --quiet --wait --pipe --collect --property Delegate=yes runnerd "$@"; }
    check the_service_reports_ready
    check the_demo_runs
    check the_doctor_passes
    check its_groups_are_beneath system.slice/runnerd.service
    check_limits
    check an_upgrade_lets_the_running_attempt_finish
    check a_killed_daemon_comes_back
    check no_cgroup_or_loop_device_is_left
    check removing_the_package_stops_the_service
)

# With the container engine on offer, and limits that it fits in.

in_a_container_of_the_attempt() {
    runnerd run --json --repo /srv/containers --start-service docker -- sh -ec "
        export CONTAINER_HOST=\$DOCKER_HOST
        run() { podman --remote run --cgroups disabled -v /usr:/usr:ro -v /lib:/lib:ro \"\$@\"; }
        $1" || true
}

a_container_has_a_port_a_name_and_the_workspace() {
    # shellcheck disable=SC2016 # The sandbox's shell expands these.
    in_a_container_of_the_attempt 'podman --remote network create own
        run -d --name web --network own -p 8080:80 box /usr/bin/perl -MIO::Socket::INET -e "
            my \$port = IO::Socket::INET->new(LocalPort => 80, Listen => 5);
            while (my \$client = \$port->accept) { print \$client qq(hello\\n) }"
        for _ in $(seq 30); do bash -c "grep hello </dev/tcp/127.0.0.1/8080" >new && break; sleep 1; done
        run --network own -v /repo:/repo box /usr/bin/bash -c "cat </dev/tcp/web/80 >>/repo/new"
        echo agent >>new; attempt check' | receipt '.outcome == "published" and .change.lines_changed == 3'
}

a_privileged_container_meets_the_memory_limit() {
    in_a_container_of_the_attempt '! run --privileged box /usr/bin/dd if=/dev/zero of=/dev/null count=1 bs=500M' |
        receipt 'met("limits.memory")'
}

containers() (
    cat >/tmp/containers.toml <<END
limits = { memory = "384MiB", timeout = "10m" }
sandbox.nested_sandboxes = ["*"]
services.docker.repos = ["*"]
images.offer = ["box"]
END
    runnerd() { command runnerd --config /tmp/containers.toml "$@"; }
    git clone --quiet /srv/repo /srv/containers
    cd /srv/containers || exit
    mkdir .jern /tmp/box
    echo '{"policy": {}, "environment": {"services": ["docker"]}}' >.jern/baseline.json
    git add .jern
    git -c user.name=Test -c user.email=test@example.com commit --quiet --message Containers
    cd /tmp/box || exit
    ln -s usr/lib64 lib64
    tar --create --file layer.tar lib64
    jq -n --arg id "sha256:$(sha256sum <layer.tar | cut -c-64)" --arg on "$(dpkg --print-architecture)" \
        '{os: "linux", architecture: $on, rootfs: {diff_ids: [$id]}}' >config.json
    echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
    check runnerd image import /tmp/box --name box
    check the_doctor_passes
    check a_container_has_a_port_a_name_and_the_workspace
    check a_privileged_container_meets_the_memory_limit
    check no_cgroup_or_loop_device_is_left
)

visit() {
    local place=$1
    if grep -qw "$place" /vm/places; then "$place"; fi
}

before_systemd() {
    place=guest check the_package_installs
    visit bare
}

under_systemd() {
    visit login
    visit containers
    visit service
    echo finished
    # The serial port must drain before the power goes.
    sleep 1
}

"$1"
