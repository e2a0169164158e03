#!/usr/bin/env bash
# Fetches the commits to pair with and to take thresholds from, and gives their ids as outputs.
# It is a step of its own, so that the token is gone before any code of the pull request runs.
set -euo pipefail

config=$(realpath --canonicalize-missing -- "${CONFIG:-perf-gate.toml}")
# A branch that is older than the config may lack its folder too.
folder=$(dirname -- "$config")
while [[ ! -d $folder ]]; do folder=$(dirname -- "$folder"); done
cd -- "$folder"

fail() { echo "::error title=perf-gate::$1" >&2 && exit 2; }
commit() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }

git_with_token() (
    # Through the environment, which neither `ps` nor .git/config shows.
    if [[ -n ${TOKEN:-} && -z $(git config --get "http.$GITHUB_SERVER_URL/.extraheader") ]]; then
        export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0="http.$GITHUB_SERVER_URL/.extraheader"
        GIT_CONFIG_VALUE_0="AUTHORIZATION: basic $(printf 'x-access-token:%s' "$TOKEN" | base64 -w 0)"
        export GIT_CONFIG_VALUE_0
        # As for actions/checkout, a submodule's SSH address stands for its HTTPS one.
        export GIT_CONFIG_KEY_1="url.$GITHUB_SERVER_URL/.insteadOf" GIT_CONFIG_VALUE_1="git@${GITHUB_SERVER_URL#*://}:"
    fi
    # git would repeat the input, in which the runner could find a command.
    GIT_TERMINAL_PROMPT=0 git "$@" >/dev/null 2>&1
)

fetch() { git_with_token fetch --quiet --no-tags --no-recurse-submodules "$@"; }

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

id_of() { if [[ -n $2 && $2 != none ]]; then resolve "$1" "$2"; fi; }
against=$(id_of against "${AGAINST:-$fork_point}")
thresholds_from=$(id_of thresholds-from "${THRESHOLDS_FROM:-$base}")

has_config() { git cat-file -e "$1:./${config#"$folder"/}" 2>/dev/null; }

# actions/checkout leaves pointers in place of LFS files, unless it has `lfs: true` and so installs the filter.
has_lfs_files() { git config --local --get filter.lfs.smudge >/dev/null || [[ $(git lfs ls-files 2>/dev/null) == *" * "* ]]; }
lfs_pointers=false
if [[ -n $against ]] && ! has_lfs_files; then
    lfs_pointers=true
    export GIT_LFS_SKIP_SMUDGE=1
fi

# Makes a repository with no files where the commit $1 has a submodule $2, at $3, that the change has moved or removed.
stand_in_for() {
    local key url
    key=$(git config --blob "$1:.gitmodules" --name-only --fixed-value --get-regexp '\.path$' "$2") || return 0
    url=$(git config --blob "$1:.gitmodules" --get "${key%.path}.url") || return 0
    if [[ $url == ../* ]]; then url=$(git remote get-url origin)/$url; fi
    git init --quiet -- "$2" && git -C "./$2" remote add -- origin "$url"
    (cd -- "./$2" && fetch --depth=1 origin "$3") || {
        rm -rf -- "./$2"
        echo "::warning title=perf-gate::a submodule that only the base has cannot be fetched" >&2
    }
}

# Fetches what a checkout of a commit needs beyond the commit: its LFS files, and its submodules' commits.
complete() (
    cd -- "$(git rev-parse --show-toplevel)"
    if [[ $lfs_pointers == false && -n $(git lfs ls-files "$1" 2>/dev/null) ]]; then
        git_with_token lfs fetch origin "$1" || fail "the LFS files of the base commit cannot be fetched"
    fi
    git ls-tree -r -z "$1" | { grep -z '^160000 ' || true; } | while IFS=$'\t' read -r -d '' entry path; do
        if [[ ! -e $path ]]; then stand_in_for "$1" "$path" "${entry##* }"; fi
        if [[ -e $path/.git ]]; then
            (cd -- "./$path" && pinned=$(resolve "a submodule of the base" "${entry##* }") && complete "$pinned")
        fi
    done
)

# A branch that is older than the config has nothing to run. Its merge into the base branch is measured.
if [[ ! -e $config && -n $thresholds_from ]] && has_config "$thresholds_from"; then
    if is_shallow; then fetch --unshallow origin "$thresholds_from" "$(commit HEAD)" || true; fi
    if older=$(git merge-base "$thresholds_from" HEAD) && ! has_config "$older"; then
        complete "$thresholds_from"
        git_with_token -c user.name=perf-gate -c user.email=perf-gate@localhost merge --no-commit --no-ff "$thresholds_from" ||
            fail "this branch is older than the config, and conflicts with the base branch; merge that into it"
        git_with_token submodule update --init --recursive || fail "the submodules of the merge cannot be checked out"
        echo "::notice title=perf-gate::this branch is older than the config, so its merge into the base branch is measured"
        against=${against:+$thresholds_from}
    fi
fi

if [[ -n $against ]]; then complete "$against"; fi
printf 'against=%s\nthresholds-from=%s\nlfs-pointers=%s\n' "$against" "$thresholds_from" "$lfs_pointers" >>"$GITHUB_OUTPUT"

if git config --name-only --get-regexp '^http\..*\.extraheader$' >/dev/null 2>&1; then
    echo "::warning title=perf-gate::benchmarks can read the token that actions/checkout stored; give it 'persist-credentials: false'"
fi
