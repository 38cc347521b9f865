# shellcheck shell=sh
if unshare --user true 2>/dev/null; then broken "the agent's own commands may make namespaces"; fi
export CONTAINER_HOST="$DOCKER_HOST"
tar --create --files-from /dev/null | podman --remote import --quiet - probe >/dev/null
set --
for folder in /usr /bin /lib /lib64; do
    [ ! -e $folder ] || set -- "$@" --volume $folder:$folder:ro
done
# shellcheck disable=SC2016 # The container's shell expands these.
podman --remote run --cgroups disabled --env "HOST_*" --privileged --volume /:/host "$@" probe /bin/sh -ec '
    read -r _ on_host _ </proc/self/uid_map
    [ "$on_host" != 0 ] || { echo "its root is the root of the host"; exit 1; }
    for path in $HOST_FOLDER /dev/loop-control; do
        [ ! -e "/host$path" ] || { echo "a privileged container sees $path"; exit 1; }
    done
    for file in /proc/sys/kernel/core_pattern /sys/fs/cgroup/cgroup.procs; do
        [ ! -w $file ] || { echo "a privileged container may write to $file"; exit 1; }
    done'
