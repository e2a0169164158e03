// Keeps a card busy with kernels of about a millisecond, until it is ended. Run it under `timeout`.
__global__ void spin(float* out) {
  float x = threadIdx.x;
  for (int i = 0; i < 20000; i++) x = x * 0.999f + 1;
  out[threadIdx.x] = x;
}

int main() {
  float* out;
  if (cudaMalloc(&out, 256 * sizeof(float))) return 1;
  do spin<<<2048, 256>>>(out);
  while (cudaDeviceSynchronize() == cudaSuccess);
  return 1;
}
