# shellcheck shell=bash
# Runs before a line that has a pipeline, and ends it when a part of one fails. `pipefail` alone
# would take a part that SIGPIPE ends for a failure, and would miss a pipeline before a `;`.
__perf_gate_check() {
    # `||` can only handle a failure that the pipeline's own status shows.
    if [[ ! -o pipefail && $# -gt 1 && ${!#} == 0 ]]; then
        local part
        for part; do [[ $part == 0 || $part == 141 ]] || exit "$part"; done
    fi
    ((BASH_SUBSHELL == 0)) || trap '__perf_gate_check "${PIPESTATUS[@]}"' EXIT
    if [[ ${__perf_gate_line// /} == *"${BASH_COMMAND// /}||"* ]]; then set -o pipefail; else set +o pipefail; fi
}
__perf_gate_line=$1
shift
# The line was written for `sh`, whose `echo` reads escapes unless it is bash.
[[ /bin/sh -ef $BASH ]] || shopt -s xpg_echo
set -o functrace
trap '__perf_gate_check "${PIPESTATUS[@]}"' DEBUG
eval "$__perf_gate_line
exit"
