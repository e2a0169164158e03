cmake_minimum_required(VERSION 3.16)
project(blur LANGUAGES CXX)

find_package(benchmark REQUIRED)

add_library(blur SHARED src/blur.cpp)
target_include_directories(blur PUBLIC src)
target_compile_features(blur PUBLIC cxx_std_17)

add_executable(blur_bench bench/blur_bench.cpp)
target_link_libraries(blur_bench PRIVATE blur benchmark::benchmark_main)
