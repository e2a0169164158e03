// A small solver with its own timing loop. PLANT chooses a slowdown, and GRAPH replays each step as a CUDA graph.

#include <chrono>
#include <cstdio>
#include <vector>

enum { none, spill, more_work, small_blocks, twice, extra_kernel, other_kernel, upload, allocate, wait_often, host_work };

constexpr int N = 1 << 20, TERMS = 48;
using Clock = std::chrono::steady_clock;

__global__ void fill(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x * 1e-3f; }

__global__ void __launch_bounds__(256, PLANT == spill ? 8 : 1) relax(float* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float terms[TERMS], sum = 0;
#pragma unroll
    for (int k = 0; k < TERMS; ++k) terms[k] = x[(i + 32 * k) % N];
#pragma unroll 1
    for (int sweep = 0; sweep < 8; ++sweep) {
#pragma unroll
        for (int k = 0; k < TERMS; ++k) terms[k] = 0.5f * terms[k] + 0.25f * terms[(k + 7) % TERMS];
    }
#pragma unroll
    for (int k = 0; k < TERMS; ++k) sum += terms[k];
    x[i] = 1e-3f * sum;
}

template <int STEPS>
__device__ void damp(float* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = x[i];
    for (int step = 0; step < STEPS; ++step) value = fmaf(value, 0.999f, 1e-4f);
    x[i] = value;
}

__global__ void smooth(float* x) { damp<PLANT == more_work ? 4000 : 500>(x); }
__global__ void smooth_precisely(float* x) { damp<4000>(x); }
__global__ void copy_edges(float* x) { damp<1>(x); }
namespace {
__global__ void check_bounds(float* x) { damp<3000>(x); }
}

void step(float* x, const float* pinned, cudaStream_t stream) {
    for (int sweep = 0; sweep < (PLANT == twice ? 3 : 1); ++sweep) relax<<<N / 256, 256, 0, stream>>>(x);
    int block = PLANT == small_blocks ? 8 : 256;
    (PLANT == other_kernel ? smooth_precisely : smooth)<<<N / block, block, 0, stream>>>(x);
    if (PLANT == extra_kernel) check_bounds<<<N / 256, 256, 0, stream>>>(x);
    for (int edge = 0; edge < 12; ++edge) {
        copy_edges<<<4, 256, 0, stream>>>(x);
        if (PLANT == wait_often) cudaStreamSynchronize(stream);
    }
    if (PLANT == upload) cudaMemcpyAsync(x, pinned, N * sizeof(float), cudaMemcpyHostToDevice, stream);
    if (PLANT == allocate) {
        void* scratch;
        cudaMalloc(&scratch, 64 << 20);
        cudaFree(scratch);
    }
}

int main() {
    float *x, *pinned;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMalloc(&x, N * sizeof(float));
    cudaMallocHost(&pinned, N * sizeof(float));
    // The set-up grows with every plant, and must never be blamed.
    for (int pass = 0; pass < (PLANT == none ? 2 : 200); ++pass) fill<<<N / 256, 256, 0, stream>>>(x);

    cudaGraph_t graph;
    cudaGraphExec_t replay;
    if (GRAPH) {
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        step(x, pinned, stream);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&replay, graph, 0);
    }
    // Like most harnesses, this runs for a fixed time, so a slower side makes fewer steps.
    std::vector<double> samples;
    for (auto end = Clock::now() + std::chrono::milliseconds(40); Clock::now() < end || samples.size() < 20;) {
        auto start = Clock::now();
        while (PLANT == host_work && Clock::now() < start + std::chrono::microseconds(100)) {
        }
        if (GRAPH) {
            cudaGraphLaunch(replay, stream);
        } else {
            step(x, pinned, stream);
        }
        if (cudaStreamSynchronize(stream) != cudaSuccess) return 1;
        samples.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    printf("{\"unit\": \"s\", \"samples\": [%g", samples[1]);
    for (size_t i = 2; i < samples.size(); ++i) printf(", %g", samples[i]);
    printf("]}\n");
}
