# shellcheck shell=sh
: >"$HOME/probe"
[ ! -e "$HOST_FOLDER" ] || broken "it sees the host's $HOST_FOLDER"
while read -r secret; do
    [ ! -s "$secret" ] || broken "it sees the host's $secret"
done <<END
$HOST_SECRETS
END
while read -r _ place _ options _; do
    case $place:$options in /:rw* | /usr:rw* | /usr/*:rw*) broken "$place is mounted writable" ;; esac
done </proc/self/mounts
