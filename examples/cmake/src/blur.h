#pragma once

#include <cstddef>
#include <vector>

// Returns the mean of every `width` consecutive values. The width must be at least 1.
std::vector<double> box_blur(const std::vector<double>& signal, std::size_t width);
