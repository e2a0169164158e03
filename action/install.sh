#!/usr/bin/env bash
# Finds the perf-gate of this Action's own version, and gives its path as the output `binary`.
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$source_dir/Cargo.toml" | head -n 1)
dir=$(mktemp -d "$RUNNER_TEMP/perf-gate.XXXXXX")

fail() { echo "::error title=perf-gate::$1" >&2 && exit 2; }

fetch() {
    curl --fail --silent --location --retry 3 --max-time 300 --output "$dir/$1" \
        "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version/$1"
}

# A branch has the last release's version number and other code, so only the tag or its commit will do.
from_release() {
    local archive
    archive=perf-gate-$(uname -m)-linux.tar.gz
    [[ -n ${ACTION_REPOSITORY:-} && -n ${ACTION_REF:-} ]] || return 1
    [[ $ACTION_REF == "v$version" ]] || { fetch COMMIT && [[ $ACTION_REF == "$(<"$dir/COMMIT")" ]]; } || return 1
    fetch SHA256SUMS && fetch "$archive" || return 1
    grep -Fxq -- "$(cd "$dir" && sha256sum "$archive")" "$dir/SHA256SUMS" || fail "$archive does not match its checksum"
    # The runner's glibc may be older than the release needs.
    tar -xzf "$dir/$archive" -C "$dir" perf-gate && "$dir/perf-gate" --version >/dev/null && binary=$dir/perf-gate
}

from_source() {
    command -v cargo >/dev/null || return 1
    (cd "$source_dir" && cargo install --locked --path . --root "$dir" --target-dir "$dir/target") && binary=$dir/bin/perf-gate
}

from_runner() {
    binary=$(command -v perf-gate) && [[ $("$binary" --version) == "perf-gate $version" ]]
}

if [[ -n ${BINARY:-} ]]; then
    if ! binary=$(command -v -- "$BINARY") || [[ ! -x $binary || $binary == *[$'\r\n']* ]]; then
        fail "the input 'binary' names no program"
    fi
else
    from_release || from_source || from_runner ||
        fail "there is no release of perf-gate $version for this runner, and it could not be built; install Rust, or set the input 'binary'"
fi

echo "binary=$binary" >>"$GITHUB_OUTPUT"
if [[ ${1:-} == --on-path ]]; then dirname "$binary" >>"$GITHUB_PATH"; fi
