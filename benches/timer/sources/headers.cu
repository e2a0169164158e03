// The host's headers, which device code includes out of habit.
#include <cstdint>
#include <stdio.h>

__global__ void count(std::uint32_t* data) {
  if (++data[threadIdx.x] == 0) printf("it overflowed\n");
}
