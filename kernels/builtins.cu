// The kernels that perf-gate embeds. `cargo xtask ptx` compiles this file to builtins.ptx;
// builtins.toml says how each benchmark is launched, and src/measure/ways/kernel/reference.rs what it must compute.

#define KERNEL extern "C" __global__ void

// A grid-stride loop, so that every kernel is right under any grid.
#define EACH(i, count)                                                               \
  for (long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x; i < (count); \
       i += (long long)gridDim.x * blockDim.x)

// ---- Benchmarks ----

// Memory bandwidth, 16 bytes at a time.
KERNEL copy(const float4* a, float4* b, long long n) { EACH(i, n / 4) b[i] = a[i]; }

// STREAM's triad.
KERNEL triad(const float* a, const float* b, float* c, long long n) { EACH(i, n) c[i] = a[i] + 3.f * b[i]; }

// A sum: reads only, then one atomic a warp.
KERNEL reduce(const float4* a, float* sum, long long n) {
  float s = 0;
  EACH(i, n / 4) {
    float4 v = a[i];
    s += (v.x + v.y) + (v.z + v.w);
  }
  for (int lanes = 16; lanes; lanes /= 2) s += __shfl_down_sync(~0u, s, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, s);
}

// FP32 throughput: independent chains of multiply-adds, long enough to hide the memory traffic.
KERNEL fp32(const float* a, float* b, long long n, int steps) {
  EACH(i, n) {
    float x[8];
    float pull = a[i] * 0.001f;
    for (int k = 0; k < 8; k++) x[k] = a[i] * (k + 2);
#pragma unroll 16
    for (int step = 0; step < steps; step++)
      for (int k = 0; k < 8; k++) x[k] = x[k] * 0.999f + pull;
    float s = 0;
    for (int k = 0; k < 8; k++) s += x[k];
    b[i] = s;
  }
}

// As little as a kernel can do and be seen to have run.
KERNEL launch(const float* a, float* b, long long n) { EACH(i, n) b[i] = a[i]; }

// ---- The timer's own tools ----

__device__ inline unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// In host memory. `Board` in src/measure/ways/kernel/blocker.rs has the same layout.
struct Board {
  unsigned long long released, timed_out, cycles, nanoseconds;
};

// Holds the stream until the host has queued a batch behind it, or else gives up by itself.
// Meanwhile it counts cycles against time, which gives the SM clock.
KERNEL perf_gate_block(volatile Board* board, unsigned long long ticket, unsigned long long patience) {
  unsigned long long start = nanoseconds(), first = clock64(), waited, cycles;
  do {
    waited = nanoseconds() - start;
    cycles = clock64() - first;
  } while (waited < 5000 || (board->released < ticket && waited < patience));
  board->timed_out = board->released < ticket;
  board->cycles = cycles;
  board->nanoseconds = waited;
}

// SplitMix64's output function.
__device__ inline unsigned long long mix(unsigned long long x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

// Floats uniform in [0, 1); integers uniform in [0, n), which makes them safe as indices.
// `kind` follows the order of `Element` in src/plan/kernel.rs.
KERNEL perf_gate_fill(void* out, long long n, int kind, int seed) {
  EACH(i, n) {
    unsigned long long bits = mix((i + 1 + ((long long)seed << 48)) * 0x9e3779b97f4a7c15ULL);
    float unit = (bits >> 40) * 0x1p-24f;
    unsigned long long index = bits % n;
    unsigned short half;
    asm("cvt.rz.f16.f32 %0, %1;" : "=h"(half) : "f"(unit));
    switch (kind) {
      case 0: ((unsigned short*)out)[i] = half; break;
      case 1: ((unsigned short*)out)[i] = __float_as_uint(unit) >> 16; break;
      case 2: ((float*)out)[i] = unit; break;
      case 3: ((double*)out)[i] = (bits >> 11) * 0x1p-53; break;
      case 4: ((unsigned char*)out)[i] = index & 0x7f; break;
      case 5: ((unsigned char*)out)[i] = index; break;
      case 6: ((unsigned*)out)[i] = index & 0x7fffffff; break;
      case 7: ((unsigned*)out)[i] = index; break;
      default: ((unsigned long long*)out)[i] = index;
    }
  }
}
