// C++20, and arithmetic that --use_fast_math makes much faster.
template <class T>
concept Word = sizeof(T) == 4;

template <Word T>
__global__ void sines(T* data) {
  T x = data[threadIdx.x];
  for (int i = 0; i < 1000; i++) x = sinf(x + 1);
  data[threadIdx.x] = x;
}
