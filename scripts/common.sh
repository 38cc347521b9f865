# shellcheck shell=bash
# Sourced by the other scripts: strict mode, the repository's root, and a way to get root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}
