// Under NVRTC, this stands in for <cstdint>, <cstddef>, <cstdio>, <cassert> and their C forms.
// NVRTC itself declares size_t, ptrdiff_t, printf and assert. A file that needs more goes to nvcc.
#ifndef PERF_GATE_HOST_HEADERS
#define PERF_GATE_HOST_HEADERS

// The toolkit's own headers declare the same types under NVRTC, so these must agree with them.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef long long intptr_t;
typedef unsigned long long uintptr_t;

namespace std {
using ::int8_t;
using ::int16_t;
using ::int32_t;
using ::int64_t;
using ::uint8_t;
using ::uint16_t;
using ::uint32_t;
using ::uint64_t;
using ::intptr_t;
using ::uintptr_t;
using ::ptrdiff_t;
using ::size_t;
using ::printf;
}

#endif
