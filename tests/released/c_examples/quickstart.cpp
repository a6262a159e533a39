// Makes noisy frames of two kinds of particle at random angles, and has emc2d sort them.
#include <algorithm>
#include <cmath>
#include <emc2d.hpp>
#include <iostream>
#include <random>

int main() try {
    const int side = 32, n_frames = 400;
    std::vector<double> x, y;
    for (int i = 0; i < side * side; i++) {
        x.push_back(i / side - 15.5);
        y.push_back(i % side - 15.5);
    }
    std::mt19937 random;
    std::vector<std::uint16_t> counts;
    for (int d = 0; d < n_frames; d++) {  // even frames have two lobes, odd frames three
        double lobes = 2 + d % 2, angle = std::uniform_real_distribution(0.0, 6.283)(random);
        for (std::size_t i = 0; i < x.size(); i++) {
            double mean = 0.1 * (1.01 + std::cos(lobes * (std::atan2(y[i], x[i]) + angle)));
            counts.push_back(std::poisson_distribution<std::uint16_t>(mean)(random));
        }
    }

    emc2d::Plan plan(2, 36);  // classes, rotations
    plan.set("seed", 1);
    plan.set_detector(x, y);
    plan.set_frames(counts);  // [frame][pixel]
    plan.on_warning([](const std::string &message) { std::cerr << message << '\n'; });
    plan.converge(100);
    emc2d::States found = plan.assignments();
    emc2d::Array images = plan.classes();  // images.at(class, x, y)

    int agree = 0;
    for (int d = 0; d < n_frames; d++) agree += found.classes[d] == d % 2;
    int right = std::max(agree, n_frames - agree);  // the classes come in any order
    std::cout << right << " of " << n_frames << " frames are in the right class, of two images "
              << images.shape[1] << " voxels wide\n";
    return right < 0.95 * n_frames;
} catch (const emc2d::Error &error) {
    std::cerr << error.what() << '\n';
    return error.code();
}
