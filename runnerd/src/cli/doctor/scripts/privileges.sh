# shellcheck shell=sh
status=$(tr -d '\t' </proc/self/status)
[ "$(id -u)" != 0 ] || broken "the command runs as root"
for line in CapPrm:0000000000000000 CapBnd:0000000000000000 NoNewPrivs:1 Seccomp:2; do
    case $status in *"$line"*) ;; *) broken "/proc/self/status lacks $line" ;; esac
done
for theirs in $HOST_NAMESPACES; do
    ours=$(readlink "/proc/self/ns/${theirs%%:*}")
    [ "$ours" != "$theirs" ] || broken "it shares the host's namespace $ours"
done
read -r _ on_host _ </proc/self/uid_map
[ "$on_host" != 0 ] || broken "its uids are the host's"
[ "$(cat /proc/sys/user/max_user_namespaces)" = 0 ] || broken "it may make user namespaces"
