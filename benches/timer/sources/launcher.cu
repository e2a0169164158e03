// A kernel beside its host launcher, which only nvcc compiles.
#include <stdexcept>

namespace {
template <int BLOCK>
__global__ void scale(float* data) {
  data[blockIdx.x * BLOCK + threadIdx.x] *= 0.5f;
}
}

void launch(float* data, int blocks, cudaStream_t stream) {
  scale<128><<<blocks, 128, 0, stream>>>(data);
  if (cudaGetLastError() != cudaSuccess) throw std::runtime_error("the launch failed");
}
