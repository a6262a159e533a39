// emc2d.hpp against the C program's answer. A test that passes prints nothing.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <emc2d.hpp>
#include <fstream>
#include <future>
#include <iostream>
#include <thread>

using emc2d::Plan;
using Reals = std::vector<double>;

static_assert(!std::is_copy_constructible_v<Plan> && std::is_nothrow_move_constructible_v<Plan>);
static_assert(!std::is_constructible_v<emc2d::View<double>, std::vector<float>>);

namespace {

bool failed = false;

void check(bool holds, const std::string &what, int line) {
    if (holds) return;
    std::cerr << "wrapper.cpp:" << line << ": " << what << '\n';
    failed = true;
}

template <class Body> void refused(Body body, int code, const std::string &words, int line) {
    try {
        body();
        check(false, "nothing was thrown", line);
    } catch (const emc2d::Error &error) {
        const std::string message = error.what();
        check(error.code() == code && message.find(words) != std::string::npos, message, line);
    }
}

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define REFUSED(call, code, words) refused([&] { call; }, EMC2D_ERROR_##code, words, __LINE__)

std::size_t n_pixels, n_frames, side;
Reals x, y, counts, labels, classes;

void read_mixture() {
    std::ifstream file("mixture.txt");
    file.exceptions(std::ios::failbit);
    file >> n_pixels >> n_frames >> side;
    auto take = [&](std::size_t count) {
        Reals values(count);
        for (double &value : values) file >> value;
        return values;
    };
    x = take(n_pixels), y = take(n_pixels), counts = take(n_frames * n_pixels);
    labels = take(n_frames), classes = take(3 * side * side);
}

Plan with_detector() {
    Plan plan(3, 24);
    plan.set("backend", "cpu");
    plan.set("threads", 2);
    plan.set("seed", 7);
    plan.set_detector(x, y);
    return plan;
}

Plan with_frames() {
    Plan plan = with_detector();
    plan.set_frames(counts);
    return plan;
}

template <class Iterator> std::ptrdiff_t peak(Iterator first, std::ptrdiff_t count) {
    return std::max_element(first, first + count) - first;
}

void same_classes_as_c() {
    Plan plan = with_frames();
    CHECK(plan.converge(100) && plan.classes().values == classes);
    const emc2d::States found = plan.assignments(), likeliest = plan.posterior(4, 2, 3);
    CHECK(Reals(found.classes.begin(), found.classes.end()) == labels);
    CHECK(likeliest.classes[3] == labels[5] && likeliest.angles[3] == found.angles[5]);
    CHECK(plan.array("occupancy").at(5, labels[5]) > 0.9);
    const emc2d::Array scores = plan.log_likelihoods(5, 1);
    CHECK(scores.shape == std::vector<std::int64_t>{1, 3, 24});
    CHECK(peak(scores.values.begin(), 3 * 24) / 24 == labels[5]);
}

void labels_other_frames() {
    Plan plan = with_frames();
    plan.converge(100);
    plan.set_frames(Reals(counts.begin() + n_pixels, counts.end()));
    plan.label();
    CHECK(plan.array("label").values == Reals(labels.begin() + 1, labels.end()));
    CHECK(plan.classes().values == classes && plan.array("pixel_y").values == y);
    CHECK(plan.counts(0) == Reals(counts.begin() + n_pixels, counts.begin() + 2 * n_pixels));
    REFUSED(plan.counts(149), ARGUMENT, "there are 149");
}

void x_is_the_first_index_of_an_image() {
    Reals xs, ys, frame;
    for (int i = 0; i < 9 * 7; i++) {
        xs.push_back(i % 9 - 4), ys.push_back(i / 9 - 3);
        frame.push_back(xs[i] == 3 && ys[i] == -1 ? 50 : 1);
    }
    Plan plan(1, 1);
    plan.set("prior", 0.0);
    plan.set_detector(xs, ys);
    plan.set_frames(frame);
    plan.iterate(3);
    emc2d::Array images = plan.classes();
    const std::int64_t n = images.shape[1], centre = n / 2;
    CHECK(images.at(0, centre + 3, centre - 1) == images.values[peak(images.values.begin(), n * n)]);

    Reals spot(images.values.size(), 1);
    spot[(centre - 2) * n + centre + 1] = 50;
    plan.set_array("classes", spot);
    const auto brightest = peak(plan.expected_counts(0).data(), 9 * 7);
    CHECK(xs[brightest] == -2 && ys[brightest] == 1);
}

template <class... Counts> void every_form_of_frames_is_the_same() {
    const std::string expected = with_frames().get_text("frames_checksum");
    Plan plan = with_detector();
    ((plan.set_frames(std::vector<Counts>(counts.begin(), counts.end())),
      CHECK(plan.get_text("frames_checksum") == expected)),
     ...);

    std::vector<std::int32_t> pixels(n_pixels);
    for (std::size_t i = 0; i < n_pixels; i++) pixels[i] = static_cast<std::int32_t>(i);
    const std::array<std::int64_t, 2> offsets{0, static_cast<std::int64_t>(n_pixels)};
    const std::vector<std::int32_t> whole(counts.begin(), counts.end());
    plan.set_frames(offsets, pixels, {whole.data(), n_pixels});
    plan.add_frames(offsets, pixels, {whole.data() + n_pixels, n_pixels});
    plan.add_frames(emc2d::View(whole.data() + 2 * n_pixels, whole.size() - 2 * n_pixels));
    CHECK(plan.get_text("frames_checksum") == expected);
}

void errors_are_exceptions() {
    Plan plan = with_frames();
    const Reals few(5);
    REFUSED(Plan(5000, 4), ARGUMENT, "n_classes");
    REFUSED(plan.set("voxelsize", 2.0), ARGUMENT, "voxel_size");
    REFUSED(plan.set("method", std::string("auto\0x", 6)), ARGUMENT, "NUL");
    REFUSED(plan.set_detector(x, few), ARGUMENT, "y has 5 values");
    REFUSED(plan.set_detector(x, y, few), ARGUMENT, "correction has 5 values");
    REFUSED(plan.set_frames(few), ARGUMENT, "no multiple");
    REFUSED(plan.set_frames({}, {}, {}), ARGUMENT, "offsets");
    REFUSED(plan.classes(), STATE, "no classes");
    REFUSED(plan.log_likelihoods(0, -1), ARGUMENT, "negative");
    REFUSED(plan.posterior(0, INT64_MAX, 4), MEMORY, "no memory");
    REFUSED(plan.read_files({"absent.emc"}, {{"bin", "2"}}), FILE, "absent.emc");
    REFUSED(Plan(2, 2).set_frames(few), STATE, "detector");
    const Plan moved = std::move(plan);
    REFUSED(plan.iterate(), STATE, "moved from");
    CHECK(moved.get_int("n_frames") == static_cast<std::int64_t>(n_frames));
}

void callbacks_cancel_throw_and_survive_a_move() {
    Plan first = with_frames();
    first.on_progress([](std::int64_t iteration) {
        if (iteration == 4) throw std::logic_error("mine");
        return iteration == 2;
    });
    Plan plan = std::move(first);
    REFUSED(plan.converge(100), CANCELLED, "after iteration 2");
    try {
        plan.converge(100);
    } catch (const std::logic_error &) {
        plan.on_progress(nullptr);
    }
    CHECK(plan.get_int("iteration") == 4);
    plan.on_progress([&](std::int64_t) { return std::thread([&] { plan.cancel(); }).join(), false; });
    REFUSED(plan.converge(100), CANCELLED, "after iteration 5");
    plan.on_progress(nullptr);
    CHECK(plan.converge(100) && plan.classes().values == classes);

    std::string warning;
    plan = with_frames();
    plan.on_warning([&](const std::string &message) { warning = message; });
    plan.add_frames(Reals(n_pixels));
    plan.iterate();
    CHECK(warning.find("no photon") != std::string::npos && plan.assignments().classes.back() == -1);
}

void saving_and_loading() {
    Plan plan = with_frames();
    plan.iterate(3);
    plan.save("cpp.h5");
    plan = Plan::load("cpp.h5");
    plan.set_frames(counts);
    CHECK(plan.converge(100) && plan.classes().values == classes);
    plan = with_frames();
    plan.read_classes("cpp.h5");
    CHECK(plan.classes().values.size() == classes.size());
}

// The first rank has the first 50 frames. Each passes its values to the other through a pipe.
void two_ranks() {
    int pipes[2][2];
    CHECK(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
    auto solve = [&](int rank) {
        Plan plan = with_detector();
        plan.set_sum_callback(rank, 2, [&](double *values, std::int64_t length) {
            for (double *value = values, other = 0; value < values + length; *value++ += other)
                CHECK(write(pipes[rank][1], value, 8) == 8 && read(pipes[1 - rank][0], &other, 8) == 8);
        });
        const auto split = counts.begin() + 50 * n_pixels;
        plan.set_frames(rank ? Reals(split, counts.end()) : Reals(counts.begin(), split));
        plan.iterate(2);
        return plan.get_real("log_likelihood");
    };
    auto second = std::async(std::launch::async, solve, 1);
    Plan alone = with_frames();
    alone.iterate(2);
    CHECK(std::abs(solve(0) / alone.get_real("log_likelihood") - 1) < 1e-4);
    second.get();
    REFUSED(alone.set_sum_callback(0, 2, [](auto...) { throw emc2d::Error(1, "mine"); }), ARGUMENT, "mine");
}

void the_rest() {
    Plan plan = with_frames();
    plan.set("split_merge", false);
    plan.set("beta", 0.25f);
    CHECK(plan.get_int("split_merge") == 0 && plan.get_real("beta") == 0.25);
    plan.set_backgrounds({counts.data(), 2 * n_pixels});
    CHECK(plan.array("backgrounds").at(1, 7) == counts[n_pixels + 7]);
    CHECK(emc2d::list("options").find("\nvoxel_size\t") != std::string::npos);
    CHECK(emc2d::version() == emc2d_version());
    const double zero[] = {0}, four[] = {4};
    CHECK(emc2d::compute_correction(zero, zero, four, 2) == Reals{0.125});
}

}  // namespace

int main() {
    read_mixture();
    same_classes_as_c();
    labels_other_frames();
    x_is_the_first_index_of_an_image();
    every_form_of_frames_is_the_same<std::uint8_t, std::uint16_t, std::int32_t, float>();
    errors_are_exceptions();
    callbacks_cancel_throw_and_survive_a_move();
    const char *hdf5 = std::getenv("EMC2D_HDF5");
    if (!hdf5 || hdf5 != std::string("none")) saving_and_loading();
    two_ranks();
    the_rest();
    return failed;
}
