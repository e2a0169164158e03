# shellcheck shell=bash
# Runs before a line that has a pipeline, and ends it when a part of one fails. `pipefail` alone
# would take a part that SIGPIPE ends for a failure, and would miss a pipeline before a `;`.

# Runs before each command. Its arguments are the statuses of the last pipeline's parts.
__perf_gate_check() {
    local parts=("$@") part next=${BASH_COMMAND//[[:space:]\\]/}
    # Each part of the next pipeline sees these statuses again.
    if [[ $* == "$__perf_gate_seen" ]]; then __perf_gate_use=fallback; fi
    __perf_gate_seen=$*
    [[ $__perf_gate_use != plain ]] || __perf_gate_seen=
    # The shell itself acts on the last part of a condition, and of a subshell.
    if [[ $__perf_gate_use == condition ]] || ((BASH_SUBSHELL > 0)); then parts[$# - 1]=0; fi
    for part in "${parts[@]}"; do
        if [[ $# -gt 1 && $__perf_gate_use != fallback && $part != 0 && $part != 141 ]]; then
            echo "a part of a pipeline exited with code $part; if that is fine, write { part || true; }" >&2
            ((BASH_SUBSHELL == 0)) || kill -USR1 $$
            exit "$part"
        fi
    done
    ((BASH_SUBSHELL == 0)) || trap '__perf_gate_check "${PIPESTATUS[@]}"' EXIT
    case ${__perf_gate_line//[[:space:]\\]/} in
    *"$next||"*) __perf_gate_use=fallback ;;
    *"$next&&"* | *"$next;then"* | *"${next}then"* | *"$next;do"[!n]* | *"${next}do"[!n]*) __perf_gate_use=condition ;;
    *) __perf_gate_use=plain ;;
    esac
    # `||` can only handle a failure that the pipeline's own status shows.
    if [[ $__perf_gate_use == fallback ]]; then set -o pipefail; else set +o pipefail; fi
}
__perf_gate_line=$1 __perf_gate_use=plain __perf_gate_seen=
shift
# The line was written for `sh`, whose `echo` reads escapes unless it is bash.
[[ /bin/sh -ef $BASH ]] || shopt -s xpg_echo
set -o functrace
trap 'exit 1' USR1
trap '__perf_gate_check "${PIPESTATUS[@]}"' DEBUG
eval "$__perf_gate_line
exit"
