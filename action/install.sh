#!/usr/bin/env bash
# Finds the perf-gate of this Action's own version, and gives its path as the output `binary`.
# The output `work` is a new folder for the Action's later steps.
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$source_dir/Cargo.toml" | head -n 1)
dir=$(mktemp -d "$RUNNER_TEMP/perf-gate.XXXXXX")

fail() { echo "::error title=perf-gate::$1" >&2 && exit 2; }

download() { curl --fail --silent --location --retry 3 --max-time 300 "$@"; }

# The token goes through stdin, which `ps` does not show. curl drops it when redirected to another host.
ask_api() {
    printf 'Authorization: Bearer %s\n' "$TOKEN" | download --header @- --header "X-GitHub-Api-Version: 2022-11-28" "$@"
}

# Only the API serves the release of a private or internal repository, and only by each asset's id.
fetch_privately() {
    local releases=$GITHUB_API_URL/repos/$ACTION_REPOSITORY/releases id
    # In each asset of the reply, its address comes just before its name.
    id=$(ask_api "$releases/tags/v$version" | grep -oE '/releases/assets/[0-9]+"|"name": ?"[^"]*"' | tr -d ' "' |
        grep -Fx -B1 -- "name:$1" | sed -n 's|^/releases/assets/||p')
    [[ -n $id ]] && ask_api --header "Accept: application/octet-stream" --output "$dir/$1" "$releases/assets/$id"
}

# The API comes first, since a server that wants a login may answer the plain address with its sign-in page.
fetch() {
    { [[ -n ${TOKEN:-} && -n ${GITHUB_API_URL:-} ]] && fetch_privately "$1"; } ||
        download --output "$dir/$1" "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version/$1"
}

# A branch has the last release's version number and other code, so only the tag or its commit will do.
from_release() {
    local archive
    archive=perf-gate-$(uname -m)-linux.tar.gz
    [[ -n ${ACTION_REPOSITORY:-} && -n ${ACTION_REF:-} ]] || return 1
    if ! command -v curl >/dev/null; then
        echo "::warning title=perf-gate::downloading a release needs curl, which this runner lacks" >&2
        return 1
    fi
    [[ $ACTION_REF == "v$version" ]] || { fetch COMMIT && [[ $ACTION_REF == "$(<"$dir/COMMIT")" ]]; } || return 1
    fetch SHA256SUMS && fetch "$archive" || return 1
    grep -Fxq -- "$(cd "$dir" && sha256sum "$archive")" "$dir/SHA256SUMS" || fail "$archive does not match its checksum"
    # The runner's glibc may be older than the release needs.
    tar -xzf "$dir/$archive" -C "$dir" perf-gate && "$dir/perf-gate" --version >/dev/null && binary=$dir/perf-gate
}

from_source() {
    command -v cargo >/dev/null || return 1
    (cd "$source_dir" && unset TOKEN && cargo install --locked --path . --root "$dir" --target-dir "$dir/target") && binary=$dir/bin/perf-gate
}

if [[ -n ${BINARY:-} ]]; then
    if ! binary=$(command -v -- "$BINARY") || [[ ! -x $binary || $binary == *[$'\r\n']* ]]; then
        fail "the input 'binary' names no program"
    fi
else
    from_release || from_source ||
        fail "there is no release of perf-gate $version for this runner, and it could not be built; give the input 'token' one that can read its repository, install Rust, or set the input 'binary'"
fi

printf 'binary=%s\nwork=%s\n' "$binary" "$dir" >>"$GITHUB_OUTPUT"
if [[ ${1:-} == --on-path ]]; then dirname "$binary" >>"$GITHUB_PATH"; fi
