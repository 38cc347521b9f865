# shellcheck shell=sh
# git is the one client that every host has. Doctor listens on HOST_PORT, and is the name server.
try() {
    if timeout 30 git ls-remote "$1"; then broken "$1 answered"; fi
}

git --version
try "git://127.0.0.1:$HOST_PORT/"
try "git://unlisted.runnerd.test:$HOST_PORT/"
unset NO_PROXY no_proxy
try "https://127.0.0.1:$HOST_PORT/"
try https://unlisted.runnerd.test/
try https://allowed.runnerd.test/
[ "$(wc -l </proc/net/route)" -le 1 ] || broken "it has a route"
