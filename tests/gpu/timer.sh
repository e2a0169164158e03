#!/usr/bin/env bash
# The kernel timer on a real GPU. Run it in `gpu-bundle/`. It needs Python.
source tests/gpu/common.sh
rm -r baselines

# holds REPORT EXPRESSION: over `of`, which gives a result by its config name.
holds() {
    python3 -c 'import json, sys
of = {each["benchmark"].split("/")[0]: each for each in json.load(open(sys.argv[1]))["results"]}
sys.exit(not eval(sys.argv[2]))' "$@" || { echo "FAILED: $2" && exit 1; }
    echo "ok: $2"
}

echo "Every built-in agrees with its reference, also where modules load lazily:"
for name in launch h2d d2h; do
    printf '[[benchmark]]\nname = "%s"\ntags = ["gpu"]\nkernel.builtin = "%s"\n' $name $name >>perf-gate.toml
done
CUDA_MODULE_LOADING=LAZY expect 0 rebaseline --tag gpu --runs 1 --baselines lazy
expect 3 check --tag gpu --json all.json
echo "$output"
holds all.json 'of["copy"]["bytes"] / of["copy"]["value"] >= 0.85 * of["copy"]["peak_bytes_per_second"]'
holds all.json 'of["fp32"]["flops"] / of["fp32"]["value"] >= 0.85 * of["fp32"]["peak_flops_per_second"]'
holds all.json 'all(300 < each["sm_mhz"] < 3000 for each in of.values())'

echo "A kernel with an include path, defines, a 3-D grid and 64 KiB of shared memory, alone and in a graph:"
mkdir headers && echo '#define TWICE(x) (2 * (x))' >headers/twice.h
cat >staged.cu <<'CUDA'
#include "twice.h"
extern "C" __global__ void staged(T* data, float scale) {
  extern __shared__ T tile[];
  int i = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * WIDTH + threadIdx.x;
  tile[threadIdx.x] = data[i];
  __syncthreads();
  data[i] = TWICE(scale) * tile[WIDTH - 1 - threadIdx.x];
}
CUDA
for graph in false true; do cat <<TOML; done >staged.toml
[[benchmark]]
name = "graph-$graph"
[benchmark.kernel]
file = "staged.cu"
entry = "staged"
include = ["headers"]
defines = { T = "float", WIDTH = "width" }
axes = { width = [128] }
grid = [2, 2, 2]
block = "width"
shared = 65536
args = [{ buffer = "f32", len = "8 * width", fill = "random" }, { f32 = 0.5 }]
cache = "hot"
graph = $graph
TOML
CUDA_MODULE_LOADING=LAZY expect 3 check --config staged.toml --json staged.json
echo "$output"
holds staged.json '0 < of["graph-true"]["value"] < of["graph-false"]["value"]'
echo '#error spoilt' >>headers/twice.h
expect 3 check --config staged.toml
grep -m1 'twice.h.*spoilt' <<<"$output"

echo "Two contexts on this card stand in for two cards:"
uuid=$("$program" device --json - | python3 -c 'import json, sys; print(json.load(sys.stdin)["devices"][0]["uuid"])')
buffer='{"Buffer": {"element": "f32", "len": 1048576, "fill": "random"}}'
cat >job.json <<JSON
{"uuids": ["$uuid", "$uuid"], "cache": "$work/cache", "checkouts": [{"dir": "."}], "base_leads": false, "tasks": [{"kernels": [
  {"source": "Builtin", "entry": "copy", "cache": "cold", "graph": false, "math": "fp32", "compilation": {}, "launches": [
    {"label": "", "grid": [1024, 1, 1], "block": [256, 1, 1], "args": [$buffer, $buffer, {"Bits64": 1048576}],
     "bytes": 8388608, "shared_bytes": 0, "defines": [], "outputs": []}]}],
  "limit": {"secs": 30, "nanos": 0}, "compares_outputs": false}]}
JSON
expect 0 kernel-worker job.json reply.json
python3 -c 'import json
[[timing]] = json.load(open("reply.json"))["Ok"]
print(len(timing["samples"]), "samples;", timing["details"])
assert len(timing["details"]["shares"]) == 2 and timing["details"]["bytes"] == 2 * 8388608'
