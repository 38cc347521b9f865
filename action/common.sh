# shellcheck shell=bash
# What the action's commands share.
set -euo pipefail

# What is printed may be a pull request's or a model's, and must not be taken for a workflow command.
if [ "${GITHUB_ACTIONS:-}" = true ]; then
    resume=$(cat /proc/sys/kernel/random/uuid)
    echo "::stop-commands::$resume"
fi

private=$(mktemp -d -p "${RUNNER_TEMP:-/tmp}")
trap 'rm -rf "$private"; echo "${resume:+::$resume::}"' EXIT

refuse() {
    echo "runnerd: $*" >&2
    exit 2
}

# Sets tests_flag from the input require-tests.
read_require_tests() {
    # shellcheck disable=SC2034 # The caller uses it.
    case ${REQUIRE_TESTS:-false} in
        true) tests_flag=(--require-tests) ;;
        false) tests_flag=() ;;
        *) refuse "require-tests must be true or false" ;;
    esac
}

# api METHOD PATH [CURL OPTION]...: calls GitHub's or Gitea's API. The token is in no command line.
api() {
    curl --silent --show-error --fail --max-time 60 --request "$1" \
        --header @<(printf 'Authorization: token %s\n' "$TOKEN") "${@:3}" "$GITHUB_API_URL$2"
}

summarize() {
    cat "$1"
    cat "$1" >>"${GITHUB_STEP_SUMMARY:-/dev/null}"
}
