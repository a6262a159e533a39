// emc2d for C++17: a plan that owns its handle, throws its errors and returns containers.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// emc2d.h gives the contract of each call. Arrays are row-major and indices count from 0.

#ifndef EMC2D_HPP
#define EMC2D_HPP

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "emc2d.h"

namespace emc2d {

// A failed call. The plan survives it.
class Error : public std::runtime_error {
  public:
    Error(int code, const std::string &message) : std::runtime_error(message), code_(code) {}
    // An EMC2D_ERROR_ value.
    int code() const noexcept { return code_; }

  private:
    int code_;
};

// An input: any contiguous container of exactly T, or a pointer and a size. It is not owned.
template <class T> struct View {
    const T *data = nullptr;
    std::int64_t size = 0;

    View() = default;
    View(const T *first, std::size_t count) : data(first), size(static_cast<std::int64_t>(count)) {}
    template <class Container, class = std::enable_if_t<std::is_same_v<
                                   decltype(std::data(std::declval<const Container &>())), const T *>>>
    View(const Container &values) : View(std::data(values), std::size(values)) {}
};

// Row-major values with the lengths of their axes.
struct Array {
    std::vector<std::int64_t> shape;
    std::vector<double> values;

    // The value at one index for each axis, such as classes.at(t, x, y).
    template <class... Index> double at(Index... indices) const {
        if (sizeof...(Index) != shape.size()) throw std::out_of_range("wrong number of indices");
        std::int64_t offset = 0;
        auto length = shape.begin();
        for (std::int64_t index : {static_cast<std::int64_t>(indices)...}) {
            if (index < 0 || index >= *length) throw std::out_of_range("index outside its axis");
            offset = offset * *length++ + index;
        }
        return values[static_cast<std::size_t>(offset)];
    }
};

// Pairs of class and angle, in radians. A frame that takes no part has class -1.
struct States {
    std::vector<std::int32_t> classes;
    std::vector<double> angles, probabilities;
};

namespace detail {

inline void check(int code) {
    if (code != EMC2D_OK) throw Error(code, emc2d_last_error());
}

template <class T> void check_size(const char *name, View<T> values, std::int64_t size) {
    if (values.size == size) return;
    throw Error(EMC2D_ERROR_ARGUMENT, std::string(name) + " has " + std::to_string(values.size) +
                                          " values, but needs " + std::to_string(size));
}

inline const char *c_string(const std::string &text) {
    if (text.find('\0') != std::string::npos) throw Error(EMC2D_ERROR_ARGUMENT, "text holds a NUL");
    return text.c_str();
}

template <class Fetch> std::string text(Fetch fetch) {
    std::int64_t needed = 0;
    check(fetch(nullptr, 0, &needed));
    std::string value(static_cast<std::size_t>(needed), '\0');
    check(fetch(value.data(), needed, nullptr));
    return value.c_str();
}

// The product of lengths. One that is negative counts as 0, and the library then refuses it.
inline std::size_t length(const std::vector<std::int64_t> &shape) {
    std::size_t product = 1;
    for (std::int64_t axis : shape) {
        if (axis <= 0) return 0;
        if (product > std::vector<double>().max_size() / static_cast<std::size_t>(axis))
            throw Error(EMC2D_ERROR_MEMORY, "no memory is large enough for that result");
        product *= static_cast<std::size_t>(axis);
    }
    return product;
}

template <class T> constexpr int count_type() {
    if constexpr (std::is_same_v<T, std::uint8_t>) return EMC2D_U8;
    else if constexpr (std::is_same_v<T, std::uint16_t>) return EMC2D_U16;
    else if constexpr (std::is_same_v<T, std::int32_t>) return EMC2D_I32;
    else if constexpr (std::is_same_v<T, float>) return EMC2D_F32;
    else {
        static_assert(std::is_same_v<T, double>, "counts are uint8_t, uint16_t, int32_t, float or double");
        return EMC2D_F64;
    }
}

template <class Container>
using Element = std::decay_t<decltype(*std::data(std::declval<const Container &>()))>;

}  // namespace detail

inline std::string version() { return emc2d_version(); }

// Describes the "options", "facts", "arrays" or "devices", as lines of tab-separated columns.
inline std::string list(const std::string &table) {
    return detail::text([&](auto... room) { return emc2d_list(detail::c_string(table), room...); });
}

// Each pixel's solid angle times its polarisation factor, for Plan::set_detector.
inline std::vector<double> compute_correction(View<double> x, View<double> y, View<double> z,
                                              double area, int polarisation = EMC2D_POLARISATION_X) {
    detail::check_size("y", y, x.size);
    detail::check_size("z", z, x.size);
    std::vector<double> correction(static_cast<std::size_t>(x.size));
    detail::check(emc2d_compute_correction(x.size, x.data, y.data, z.data, area, polarisation,
                                           correction.data()));
    return correction;
}

// One classification: its detector, frames, options and model. It can be moved but not copied.
class Plan {
  public:
    // With 0 for either number the run is automatic, and the fact "choices" says what it chose.
    Plan(std::int64_t n_classes, std::int64_t n_rotations) : Plan() {
        detail::check(emc2d_plan_create(n_classes, n_rotations, &state_->handle));
    }

    // The plan in a result file, without its frames.
    static Plan load(const std::string &path) {
        Plan plan;
        detail::check(emc2d_load(detail::c_string(path), &plan.state_->handle));
        return plan;
    }

    // For the C calls. It is null once the plan has been moved from.
    emc2d_plan *handle() const noexcept { return state_ ? state_->handle : nullptr; }

    // Sets an option from text, a number or a bool.
    template <class T> void set(const std::string &name, const T &value) {
        const char *key = detail::c_string(name);
        if constexpr (std::is_floating_point_v<T>)
            call(emc2d_set_real, key, static_cast<double>(value));
        else if constexpr (std::is_integral_v<T>)
            call(emc2d_set_int, key, static_cast<std::int64_t>(value));
        else
            call(emc2d_set_text, key, detail::c_string(std::string(value)));
    }

    // These three read an option or a fact.
    std::int64_t get_int(const std::string &name) const { return get(emc2d_get_int, name); }
    double get_real(const std::string &name) const { return get(emc2d_get_real, name); }
    std::string get_text(const std::string &name) const {
        return detail::text(
            [&](auto... room) { return emc2d_get_text(handle(), detail::c_string(name), room...); });
    }

    // An empty `correction` means 1, and an empty `mask` 0.
    void set_detector(View<double> x, View<double> y, View<double> correction = {},
                      View<std::uint8_t> mask = {}) {
        detail::check_size("y", y, x.size);
        if (correction.size) detail::check_size("correction", correction, x.size);
        if (mask.size) detail::check_size("mask", mask, x.size);
        call(emc2d_set_detector, x.size, x.data, y.data, correction.size ? correction.data : nullptr,
             mask.size ? mask.data : nullptr);
    }

    // Sparse frames: frame d owns entries offsets[d] to offsets[d + 1] - 1.
    void set_frames(View<std::int64_t> offsets, View<std::int32_t> pixels, View<std::int32_t> counts) {
        give_sparse(emc2d_set_frames_sparse, offsets, pixels, counts);
    }
    void add_frames(View<std::int64_t> offsets, View<std::int32_t> pixels, View<std::int32_t> counts) {
        give_sparse(emc2d_add_frames_sparse, offsets, pixels, counts);
    }

    // Dense frames, [frame][pixel], of uint8_t, uint16_t, int32_t, float or double.
    template <class T> void set_frames(View<T> counts) { give_dense(emc2d_set_frames_dense, counts); }
    template <class T> void add_frames(View<T> counts) { give_dense(emc2d_add_frames_dense, counts); }
    template <class Container, class T = detail::Element<Container>>
    void set_frames(const Container &counts) { set_frames(View<T>(counts)); }
    template <class Container, class T = detail::Element<Container>>
    void add_frames(const Container &counts) { add_frames(View<T>(counts)); }

    // [background][pixel]. An empty container removes them.
    void set_backgrounds(View<double> images) {
        call(emc2d_set_backgrounds, rows("images", images.size), images.data, images.size);
    }

    // Reads photon files as the command does, with its input flags as `settings`.
    void read_files(const std::vector<std::string> &photon_files,
                    const std::map<std::string, std::string> &settings = {}) {
        std::vector<const char *> paths;
        for (const auto &path : photon_files) paths.push_back(detail::c_string(path));
        std::string lines;
        for (const auto &[name, value] : settings) lines += name + " = " + value + "\n";
        call(emc2d_read_files, static_cast<std::int64_t>(paths.size()), paths.data(),
             detail::c_string(lines));
    }
    void read_classes(const std::string &path) { call(emc2d_read_classes, detail::c_string(path)); }
    void save(const std::string &path) const { call(emc2d_save, detail::c_string(path)); }

    void iterate(std::int64_t n_iterations = 1) { call(emc2d_iterate, n_iterations); }

    // Iterates until converged or for `max_iterations`, and says whether it converged.
    bool converge(std::int64_t max_iterations) {
        call(emc2d_converge, max_iterations);
        return get_int("converged") != 0;
    }

    // Fits the frames to the classes, which stay as they are. array("label") then has their classes.
    void label() { call(emc2d_label); }

    // Makes the running call throw an Error of EMC2D_ERROR_CANCELLED, without waiting for its
    // iteration. Any thread or signal handler may call it. It does nothing when no call is running.
    void cancel() const noexcept {
        if (handle()) emc2d_cancel(handle());
    }

    // `progress` gets the number of each finished iteration. If it returns true, the run ends with
    // an Error of EMC2D_ERROR_CANCELLED. An exception from a callback also ends the run, and is
    // thrown again by the call that was running. nullptr removes a callback.
    void on_progress(std::function<bool(std::int64_t)> progress) {
        call(emc2d_set_progress_callback, &State::report, state_.get());
        state_->progress = std::move(progress);
    }
    void on_warning(std::function<void(const std::string &)> log) {
        call(emc2d_set_progress_callback, &State::report, state_.get());
        call(emc2d_set_log_callback, &State::warn, state_.get());
        state_->log = std::move(log);
    }

    // These two make the plan one rank of several. `sum` must replace each value with its sum over
    // the ranks, or throw; nullptr makes the plan a lone one again.
    void set_communicator(int fortran_handle) { call(emc2d_set_communicator, fortran_handle); }
    void set_sum_callback(std::int64_t rank, std::int64_t n_ranks,
                          std::function<void(double *values, std::int64_t length)> sum) {
        // If the call is refused, the library goes on with the earlier one.
        auto fresh = std::make_unique<Sum>(Sum{state_.get(), std::move(sum)});
        call(emc2d_set_sum_callback, rank, n_ranks, fresh->function ? &State::add_up : nullptr, fresh.get());
        state_->sum = std::move(fresh);
    }

    // [class][x][y]
    Array classes() const { return fetch(shape("classes"), emc2d_get_classes); }

    // Each frame's likeliest class, that class's best angle, and the class's probability.
    States assignments() const { return states({get_int("n_frames")}, emc2d_get_assignments); }

    // [frame][state], likeliest first.
    States posterior(std::int64_t first_frame, std::int64_t n_frames, std::int64_t n_states) const {
        return states({n_frames, n_states}, emc2d_get_posterior, first_frame, n_frames, n_states);
    }

    // [frame][class][rotation]
    Array log_likelihoods(std::int64_t first_frame, std::int64_t n_frames) const {
        return fetch({n_frames, get_int("n_classes"), get_int("n_rotations")},
                     emc2d_get_log_likelihoods, first_frame, n_frames);
    }

    // The photons at each pixel of a frame.
    std::vector<double> counts(std::int64_t frame) const {
        return fetch({get_int("n_pixels")}, emc2d_get_counts, frame).values;
    }

    // What the model expects there.
    std::vector<double> expected_counts(std::int64_t frame) const {
        return fetch({get_int("n_pixels")}, emc2d_get_expected_counts, frame).values;
    }

    // Any array of list("arrays").
    Array array(const std::string &name) const {
        return fetch(shape(name), emc2d_get_array, name.c_str());
    }
    void set_array(const std::string &name, View<double> values) {
        call(emc2d_set_array, detail::c_string(name), values.data, values.size);
    }

  private:
    struct State;
    struct Sum {
        State *state;
        std::function<void(double *, std::int64_t)> function;
    };

    // On the heap, so that the callbacks' context stays where it is when the plan moves.
    struct State {
        emc2d_plan *handle = nullptr;
        std::function<bool(std::int64_t)> progress;
        std::function<void(const std::string &)> log;
        std::unique_ptr<Sum> sum;
        std::exception_ptr thrown;

        ~State() { emc2d_plan_destroy(handle); }

        // No exception may cross the library, so one is held until the call has returned.
        template <class Body> int shield(Body body) noexcept {
            try {
                return body();
            } catch (...) {
                thrown = std::current_exception();
                return 1;
            }
        }
        static int report(emc2d_plan *, std::int64_t iteration, void *context) noexcept {
            auto &state = *static_cast<State *>(context);
            return state.thrown || state.shield([&] { return state.progress && state.progress(iteration); });
        }
        static void warn(const char *message, void *context) noexcept {
            auto &state = *static_cast<State *>(context);
            state.shield([&] { return state.log && (state.log(message), false); });
        }
        static int add_up(double *values, std::int64_t length, void *context) noexcept {
            auto &own = *static_cast<Sum *>(context);
            return own.state->shield([&] { return own.function(values, length), false; });
        }
    };
    std::unique_ptr<State> state_;

    Plan() : state_(std::make_unique<State>()) {}

    template <class Export, class... Arguments> void call(Export function, Arguments... arguments) const {
        if (!state_) throw Error(EMC2D_ERROR_STATE, "the plan has been moved from");
        int code = function(state_->handle, arguments...);
        // A busy plan's state belongs to the call that is running.
        if (code != EMC2D_ERROR_BUSY && state_->thrown)
            std::rethrow_exception(std::exchange(state_->thrown, nullptr));
        detail::check(code);
    }

    template <class T>
    T get(int (*function)(emc2d_plan *, const char *, T *), const std::string &name) const {
        T value{};
        call(function, detail::c_string(name), &value);
        return value;
    }

    // How many rows of pixels `size` values make. Without a detector, the library objects.
    std::int64_t rows(const char *name, std::int64_t size) const {
        std::int64_t n_pixels = get_int("n_pixels");
        if (n_pixels == 0 || size % n_pixels == 0) return n_pixels ? size / n_pixels : 0;
        throw Error(EMC2D_ERROR_ARGUMENT, std::string(name) + " has " + std::to_string(size) +
                                              " values, which is no multiple of the detector's " +
                                              std::to_string(n_pixels) + " pixels");
    }

    template <class Export, class T> void give_dense(Export function, View<T> counts) {
        call(function, rows("counts", counts.size), detail::count_type<T>(), counts.data, counts.size);
    }

    template <class Export>
    void give_sparse(Export function, View<std::int64_t> offsets, View<std::int32_t> pixels,
                     View<std::int32_t> counts) {
        if (offsets.size == 0) throw Error(EMC2D_ERROR_ARGUMENT, "offsets is empty, but starts with 0");
        detail::check_size("counts", counts, pixels.size);
        call(function, offsets.size - 1, pixels.size, offsets.data, pixels.data, counts.data);
    }

    std::vector<std::int64_t> shape(const std::string &name) const {
        std::int64_t axes[4], n_axes = 0;
        call(emc2d_get_shape, detail::c_string(name), axes, &n_axes);
        return {axes, axes + n_axes};
    }

    template <class Export, class... Arguments>
    Array fetch(const std::vector<std::int64_t> &axes, Export function, Arguments... arguments) const {
        Array out{axes, std::vector<double>(detail::length(axes))};
        call(function, arguments..., out.values.data(), static_cast<std::int64_t>(out.values.size()));
        return out;
    }

    template <class Export, class... Arguments>
    States states(const std::vector<std::int64_t> &axes, Export function, Arguments... arguments) const {
        std::size_t n = detail::length(axes);
        States out{std::vector<std::int32_t>(n), std::vector<double>(n), std::vector<double>(n)};
        call(function, arguments..., out.classes.data(), out.angles.data(), out.probabilities.data(),
             static_cast<std::int64_t>(n));
        return out;
    }
};

}  // namespace emc2d

#endif
