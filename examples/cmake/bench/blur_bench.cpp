#include <benchmark/benchmark.h>

#include <numeric>

#include "blur.h"

static void box(benchmark::State& state) {
    std::vector<double> signal(4096);
    std::iota(signal.begin(), signal.end(), 0.0);
    for (auto _ : state) {
        benchmark::DoNotOptimize(box_blur(signal, state.range(0)));
    }
}

BENCHMARK(box)->Arg(32)->Arg(128);
