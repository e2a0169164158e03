#!/usr/bin/env bash
# Fetches the commits to pair with and to take thresholds from, and gives their ids as outputs.
# It is a step of its own, so that the token is gone before any code of the pull request runs.
set -euo pipefail
cd -- "$(dirname -- "${CONFIG:-perf-gate.toml}")"

fail() { echo "::error title=perf-gate::$1" >&2 && exit 2; }
commit() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }

fetch() (
    # Through the environment, which neither `ps` nor .git/config shows.
    if [[ -n ${TOKEN:-} && -z $(git config --get "http.$GITHUB_SERVER_URL/.extraheader") ]]; then
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="http.$GITHUB_SERVER_URL/.extraheader"
        GIT_CONFIG_VALUE_0="AUTHORIZATION: basic $(printf 'x-access-token:%s' "$TOKEN" | base64 -w 0)"
        export GIT_CONFIG_VALUE_0
    fi
    # git would repeat the input, in which the runner could find a command.
    git fetch --quiet --no-tags "$@" 2>/dev/null
)

# In a container job, the checkout belongs to the host's user, and git would refuse it.
if [[ -d ${GITHUB_WORKSPACE:-} && ! -O $GITHUB_WORKSPACE ]] && ! git rev-parse --git-dir >/dev/null 2>&1; then
    git config --global --add safe.directory "$GITHUB_WORKSPACE" || true
fi

is_shallow() { [[ $(git rev-parse --is-shallow-repository) == true ]]; }

resolve() {
    local depth=()
    is_shallow && depth=(--depth=1)
    commit "$2" || { fetch "${depth[@]}" --end-of-options origin "${2#origin/}" && commit FETCH_HEAD; } ||
        fail "the commit for '$1' cannot be found or fetched"
}

# A pull request's job checks out a merge into the base branch's tip, unless it was told otherwise.
base=${BASE_SHA:-}
fork_point=$base
if [[ -n ${HEAD_SHA:-} && (-z ${AGAINST:-} || -z ${THRESHOLDS_FROM:-}) ]]; then
    mapfile -t parents < <(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
    if [[ ${parents[1]:-} == "$HEAD_SHA" ]]; then
        base=${parents[0]} fork_point=${parents[0]}
    elif [[ -z ${AGAINST:-} ]]; then
        if is_shallow; then fetch --unshallow origin "$base" "$(commit HEAD)" || true; fi
        fork_point=$(git merge-base "$(resolve against "$base")" HEAD) || fail "this commit shares no history with its base"
    fi
fi

output() {
    local id=
    if [[ -n $2 && $2 != none ]]; then id=$(resolve "$1" "$2"); fi
    echo "$1=$id" >>"$GITHUB_OUTPUT"
}
output against "${AGAINST:-$fork_point}"
output thresholds-from "${THRESHOLDS_FROM:-$base}"

if git config --name-only --get-regexp '^http\..*\.extraheader$' >/dev/null 2>&1; then
    echo "::warning title=perf-gate::benchmarks can read the token that actions/checkout stored; give it 'persist-credentials: false'"
fi
