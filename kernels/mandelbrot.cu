// An example of a kernel that perf-gate compiles from source; perf-gate.toml launches it.

constexpr int MAX_STEPS = 1000;

__global__ void mandelbrot(unsigned* steps, int side) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= side || row >= side) return;

  float cx = 3.f * column / side - 2.f, cy = 3.f * row / side - 1.5f;
  float x = 0, y = 0;
  int step = 0;
  for (; step < MAX_STEPS && x * x + y * y < 4.f; step++) {
    float next = x * x - y * y + cx;
    y = 2.f * x * y + cy;
    x = next;
  }
  steps[row * side + column] = step;
}
