#!/usr/bin/env bash
# Narrowed runs of real nvbench, and a PyTorch server as a service, on a real GPU. It needs cuda-bench,
# CuPy and PyTorch. Run it in `gpu-bundle/`.
scripts=$PWD/tests/gpu
source tests/gpu/common.sh
rm -r baselines
cp "$scripts"/{nvbench_suite,torch_server}.py .
echo 1.0 >work
echo 10 >layers
cat >perf-gate.toml <<'END'
[[benchmark]]
name = "nvbench"
command = "python3 nvbench_suite.py --stopping-criterion entropy --timeout 1 --json {output} {cases}"

[[service]]
name = "engine"
start = "timeout 120 python3 torch_server.py serve {port} 4096"
ready = "http://127.0.0.1:{port}/1"
ready_timeout = "100s"

[[benchmark]]
name = "serve"
service = "engine"
axes = { batch = [1024, 2048, 4096] }
command = "python3 torch_server.py ask {port} {batch}"
warmup = 1
END
git init --quiet && git add . && git -c user.name=test -c user.email=test@localhost commit --quiet --message base

# show_without TEXT...: shows the last check, which must hold none of the texts.
show_without() {
    echo "$output"
    for text in "$@"; do
        [[ $output != *"$text"* ]] || { echo "FAILED: it says '$text'" && exit 1; }
    done
}

expect 0 check --against HEAD --filter nvbench
show_without "went back to whole runs"
echo 1.1 >work
expect 1 check --against HEAD --filter nvbench --json report.json
show_without "went back to whole runs"
grep --quiet '"narrowed": true' report.json

expect 0 check --against HEAD --filter serve
show_without "another process" "repeating a run"
echo 16 >layers
expect 1 check --against HEAD --filter serve
show_without "another process" "repeating a run"
