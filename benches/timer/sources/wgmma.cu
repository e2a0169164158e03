// One 64x8x16 product on Hopper's tensor cores, which needs sm_90a.
#include <cuda_fp16.h>

__global__ void product(float* result) {
  __shared__ __align__(128) __half tile[64 * 16];
  for (int i = threadIdx.x; i < 64 * 16; i += blockDim.x) tile[i] = __float2half(1.f);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  // A descriptor has the address, and the strides between blocks of 8x8, all in units of 16 bytes.
  unsigned long long matrix = (__cvta_generic_to_shared(tile) & 0x3FFFF) >> 4 | 8ull << 16 | 16ull << 32;
  float4 sum = {0, 0, 0, 0};
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned;"
      "wgmma.wait_group.sync.aligned 0;"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "l"(matrix)
      : "memory");
  reinterpret_cast<float4*>(result)[threadIdx.x] = sum;
}
