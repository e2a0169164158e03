// Tensor-core throughput. It needs compute capability 8.0, so it is not in builtins.cu.

constexpr int CHAINS = 8;

// Each of n warps multiplies one 16x16 tile of halves by a 16x8 one, CHAINS * steps times, and writes the sum.
// `a` is by rows and `b` by columns, two halves to a word.
extern "C" __global__ void tensor(const unsigned* a, const unsigned* b, float* c, long long n, int steps) {
  int row = threadIdx.x % 32 / 4, pair = threadIdx.x % 4;
  unsigned a0 = a[row * 8 + pair], a1 = a[(row + 8) * 8 + pair];
  unsigned a2 = a[row * 8 + pair + 4], a3 = a[(row + 8) * 8 + pair + 4];
  unsigned b0 = b[row * 8 + pair], b1 = b[row * 8 + pair + 4];

  long long warps = gridDim.x * (long long)blockDim.x / 32;
  for (long long warp = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32; warps && warp < n; warp += warps) {
    // Chains that began alike could be computed once.
    float d[CHAINS][4];
    for (int chain = 0; chain < CHAINS; chain++)
      for (int k = 0; k < 4; k++) d[chain][k] = chain;
    for (int step = 0; step < steps; step++)
#pragma unroll
      for (int chain = 0; chain < CHAINS; chain++)
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(d[chain][0]), "+f"(d[chain][1]), "+f"(d[chain][2]), "+f"(d[chain][3])
            : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
    for (int k = 0; k < 4; k++) {
      float sum = 0;
      for (int chain = 0; chain < CHAINS; chain++) sum += d[chain][k] - chain;
      c[warp * 128 + (row + k / 2 * 8) * 8 + pair * 2 + k % 2] = sum;
    }
  }
}
