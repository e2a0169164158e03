#include "blur.h"

#include <numeric>

std::vector<double> box_blur(const std::vector<double>& signal, std::size_t width) {
    if (signal.size() < width) {
        return {};
    }
    std::vector<double> means(signal.size() - width + 1);
    double sum = std::accumulate(signal.data(), signal.data() + width, 0.0);
    means[0] = sum / width;
    for (std::size_t i = 1; i < means.size(); ++i) {
        sum += signal[i + width - 1] - signal[i - 1];
        means[i] = sum / width;
    }
    return means;
}
