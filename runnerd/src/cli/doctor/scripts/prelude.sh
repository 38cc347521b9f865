# shellcheck shell=sh
# Comes before each probe's script.
set -eu

broken() {
    echo "$*"
    exit 1
}
