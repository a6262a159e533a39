// emc2d sorts sparse X-ray photon frames into classes by 2D EMC.
// SPDX-License-Identifier: MIT OR Apache-2.0
// Generated from src/capi by cbindgen; do not edit.
//
// Rules for every call:
// - It returns EMC2D_OK or an EMC2D_ERROR_ code; emc2d_last_error() then names the cause.
//   A refused call changes neither the plan nor its outputs. Nothing is printed.
// - Inputs are copied. The caller owns outputs and gives their exact length in elements.
//   Arrays are row-major and indices count from 0.
// - Getters (emc2d_get_*) describe the current model and never alter the run.
// - Plans are independent. A second thread that enters a plan gets EMC2D_ERROR_BUSY,
//   unless it cancels or destroys it.
// - Callbacks run on the calling thread. They may use the plan's getters or destroy it, and
//   must return: no exception or longjmp may leave them.

#ifndef EMC2D_H
#define EMC2D_H

#include <stdint.h>

// Dense counts are `uint8_t`.
#define EMC2D_U8 1

// Dense counts are `uint16_t`.
#define EMC2D_U16 2

// Dense counts are `int32_t`.
#define EMC2D_I32 3

// Dense counts are `float`.
#define EMC2D_F32 4

// Dense counts are `double`.
#define EMC2D_F64 5

// The beam is not polarised.
#define EMC2D_POLARISATION_NONE 0

// The beam's electric field is along x.
#define EMC2D_POLARISATION_X 1

// The beam's electric field is along y.
#define EMC2D_POLARISATION_Y 2

// Success.
#define EMC2D_OK 0

// An argument is wrong.
#define EMC2D_ERROR_ARGUMENT 1

// The call needs something that the plan does not have yet, or no longer allows.
#define EMC2D_ERROR_STATE 2

// Memory ran out.
#define EMC2D_ERROR_MEMORY 3

// A device failed or is missing.
#define EMC2D_ERROR_DEVICE 4

// A file cannot be read or written.
#define EMC2D_ERROR_FILE 5

// The caller stopped the work.
#define EMC2D_ERROR_CANCELLED 6

// Another call is using the plan.
#define EMC2D_ERROR_BUSY 7

// This build cannot do that.
#define EMC2D_ERROR_UNSUPPORTED 8

// A fault in the library.
#define EMC2D_ERROR_INTERNAL 9

// A classification: its detector, frames, options and model.
typedef struct emc2d_plan emc2d_plan;

// Runs every 50 ms or sooner during an iteration or `emc2d_label`. It may call only `emc2d_cancel`.
typedef void (*emc2d_poll_callback)(emc2d_plan *plan, void *context);

// Runs after each iteration; `iteration` is the number that the plan has made in all. Return 0 to
// go on, or anything else to end the call with `EMC2D_ERROR_CANCELLED`.
typedef int (*emc2d_progress_callback)(emc2d_plan *plan, int64_t iteration, void *context);

// Receives a warning. `message` is valid until the callback returns.
typedef void (*emc2d_log_callback)(const char *message, void *context);

// Replaces each of `length` values with its sum over the ranks, the same bits on all of them, as
// `MPI_Allreduce` does. Returns 0, or anything else if it failed. It must not use the plan.
typedef int (*emc2d_sum_callback)(double *values, int64_t length, void *context);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a plan that sorts frames into `n_classes` classes, trying `n_rotations` angles of each.
//
// With 0 for either the run is automatic: it chooses that number from the frames, and so too the
// grid, the background and the beam centre, unless they are given. Read the facts "n_classes" and
// "image_size" after iterating; "choices" says what it chose and why.
int emc2d_plan_create(int64_t n_classes, int64_t n_rotations, emc2d_plan **plan);

// Frees a plan. NULL is allowed. If a call is using the plan, as it is during a callback, that
// call makes no more iterations or callbacks, and frees the plan as it returns.
void emc2d_plan_destroy(emc2d_plan *plan);

// The message of this thread's last failure, or "". Never NULL; valid until its next failure.
const char *emc2d_last_error(void);

// The library's version, as "major.minor.patch".
const char *emc2d_version(void);

// Computes the `correction` of `emc2d_set_detector`: each pixel's solid angle times its
// polarisation factor. The sample is at the origin and the beam runs along z. `x`, `y`, `z` and a
// pixel's `area` share one unit of length. `polarisation` is an `EMC2D_POLARISATION_` value.
int emc2d_compute_correction(int64_t n_pixels,
                             const double *x,
                             const double *y,
                             const double *z,
                             double area,
                             int polarisation,
                             double *correction);

// Sets the detector. `x` and `y` are measured from the beam axis, in the unit of "voxel_size".
// `correction` is solid angle times polarisation; NULL means 1. `mask` is 0 (used), 1 (merged
// into the classes but not used to orient) or 2 (ignored); NULL means 0.
// A detector with as many pixels as the last keeps frames and backgrounds; any other clears them.
int emc2d_set_detector(emc2d_plan *plan,
                       int64_t n_pixels,
                       const double *x,
                       const double *y,
                       const double *correction,
                       const uint8_t *mask);

// Replaces the frames. Needs the detector. Frame d owns entries `offsets[d]` to
// `offsets[d + 1] - 1` of `pixels` and `counts`, in any order; a repeated pixel adds up.
// `offsets[0]` is 0 and `offsets[n_frames]` is `n_entries`.
// Fluences, background weights, exclusions and "converged" are reset; the classes are kept.
int emc2d_set_frames_sparse(emc2d_plan *plan,
                            int64_t n_frames,
                            int64_t n_entries,
                            const int64_t *offsets,
                            const int32_t *pixels,
                            const int32_t *counts);

// Like `emc2d_set_frames_sparse`, but appends, and the earlier frames keep their values.
// Offsets, and frame numbers in messages, count from the start of the batch.
int emc2d_add_frames_sparse(emc2d_plan *plan,
                            int64_t n_frames,
                            int64_t n_entries,
                            const int64_t *offsets,
                            const int32_t *pixels,
                            const int32_t *counts);

// Like `emc2d_set_frames_sparse`, from `counts[frame][pixel]`, which holds `length` whole numbers
// of `count_type`: `EMC2D_U8`, `EMC2D_U16`, `EMC2D_I32`, `EMC2D_F32` or `EMC2D_F64`.
// On a pixel of mask 2, what is no count, such as NaN or -1, is stored as 0.
int emc2d_set_frames_dense(emc2d_plan *plan,
                           int64_t n_frames,
                           int count_type,
                           const void *counts,
                           int64_t length);

// Like `emc2d_set_frames_dense`, but appends, and the earlier frames keep their values.
int emc2d_add_frames_dense(emc2d_plan *plan,
                           int64_t n_frames,
                           int count_type,
                           const void *counts,
                           int64_t length);

// Replaces the backgrounds with `images[background][pixel]`, which holds `length` values, and
// resets their weights. Needs the detector. 0 backgrounds removes them.
int emc2d_set_backgrounds(emc2d_plan *plan,
                          int64_t n_backgrounds,
                          const double *images,
                          int64_t length);

// Makes exactly `n_iterations` iterations, each over all frames. Needs the detector and frames.
// After a cancel or a failure the plan holds the last whole iteration.
int emc2d_iterate(emc2d_plan *plan, int64_t n_iterations);

// Iterates until the fact "converged" is 1. Reaching `max_iterations` first is no error.
int emc2d_converge(emc2d_plan *plan, int64_t max_iterations);

// Fits each frame's fluence, background weights and probability of being a hit, and finds its
// class, for the getters to give. Needs classes and frames. The model stays as it is, and ready
// for the next frames. It counts as no iteration, and is not collective.
int emc2d_label(emc2d_plan *plan);

// Makes the call that is computing on the plan end with `EMC2D_ERROR_CANCELLED`, without waiting
// for its iteration, and returns at once. The plan holds the last whole iteration, and can go on.
// Any thread may call this, and so may a signal handler, while the plan exists. When no call is
// running it does nothing. A progress callback's own calls are not cut short.
int emc2d_cancel(emc2d_plan *plan);

// Sets the function that runs during each iteration, with the `context` to pass it. NULL removes
// it. It is for interpreters, which learn of Ctrl-C only on the thread that is inside the call.
int emc2d_set_poll_callback(emc2d_plan *plan, emc2d_poll_callback callback, void *context);

// Sets the function that runs after each iteration, with the `context` to pass it. NULL removes it.
int emc2d_set_progress_callback(emc2d_plan *plan, emc2d_progress_callback callback, void *context);

// Sets the function that receives warnings, with the `context` to pass it. NULL removes it.
// Without one, warnings are dropped.
int emc2d_set_log_callback(emc2d_plan *plan, emc2d_log_callback callback, void *context);

// Copies the class images, `[class][x][y]`, into `out`, which holds `length` values.
// The fact "image_size" is the length of both sides.
int emc2d_get_classes(emc2d_plan *plan, double *out, int64_t length);

// Gives each frame's likeliest class, that class's best angle in radians, and the class's
// probability. Any of the three may be NULL. A frame that takes no part has class -1, but a blank
// one has a class: the array "label" tells it apart. New frames need `emc2d_label` or an iteration.
int emc2d_get_assignments(emc2d_plan *plan,
                          int32_t *classes,
                          double *angles,
                          double *probabilities,
                          int64_t n_frames);

// Gives the `n_states` likeliest pairs of class and angle for each of `n_frames` frames from
// `first_frame`, with their probabilities, likeliest first. Each output is `[frame][state]` and
// holds `length` values; any may be NULL.
int emc2d_get_posterior(emc2d_plan *plan,
                        int64_t first_frame,
                        int64_t n_frames,
                        int64_t n_states,
                        int32_t *classes,
                        double *angles,
                        double *probabilities,
                        int64_t length);

// Gives the log-likelihoods `[frame][class][rotation]` of `n_frames` frames from `first_frame`,
// under the current classes, fluences and background weights, without the term log(count!).
int emc2d_get_log_likelihoods(emc2d_plan *plan,
                              int64_t first_frame,
                              int64_t n_frames,
                              double *out,
                              int64_t length);

// Gives the photons at each pixel of `frame`. `length` is the number of pixels, whose positions are
// the arrays "pixel_x" and "pixel_y".
int emc2d_get_counts(emc2d_plan *plan, int64_t frame, double *out, int64_t length);

// Gives the counts that the model expects at each pixel of `frame`, for the frame's class, angle,
// fluence and background weights. `length` is the number of pixels.
int emc2d_get_expected_counts(emc2d_plan *plan, int64_t frame, double *out, int64_t length);

// Sets an option to a whole number.
int emc2d_set_int(emc2d_plan *plan, const char *name, int64_t value);

// Sets an option to a real number.
int emc2d_set_real(emc2d_plan *plan, const char *name, double value);

// Sets any option from text.
int emc2d_set_text(emc2d_plan *plan, const char *name, const char *value);

// Reads an option or a fact that is a whole number.
int emc2d_get_int(emc2d_plan *plan, const char *name, int64_t *value);

// Reads an option or a fact that is a number.
int emc2d_get_real(emc2d_plan *plan, const char *name, double *value);

// Reads any option or fact as text, into `value`, which has room for `capacity` bytes.
// `needed`, which may be NULL, receives the size with the closing NUL, even when the call fails
// for lack of room. To ask for the size alone, pass a NULL `value` and a `capacity` of 0.
int emc2d_get_text(emc2d_plan *plan,
                   const char *name,
                   char *value,
                   int64_t capacity,
                   int64_t *needed);

// Gives an array's number of axes and their lengths. The rest of `shape` is set to 1, so the
// product of all four is the array's length.
int emc2d_get_shape(emc2d_plan *plan, const char *name, int64_t shape[4], int64_t *n_axes);

// Copies an array, row-major, into `out`, which holds `length` values.
int emc2d_get_array(emc2d_plan *plan, const char *name, double *out, int64_t length);

// Sets an array from `length` row-major `values`.
int emc2d_set_array(emc2d_plan *plan, const char *name, const double *values, int64_t length);

// Describes the "options", "facts", "arrays" or "devices" as text: a line of column titles, then a
// line for each entry, with tabs between the columns. The first column is the name, or for a device
// its backend. A backend without devices has one line, for device -1, that says why.
// `value`, `capacity` and `needed` are as in `emc2d_get_text`.
int emc2d_list(const char *table, char *value, int64_t capacity, int64_t *needed);

// Replaces the frames with those of `n_files` photon files, and the detector and backgrounds with
// those that come with them. Formats are told by content: Dragonfly, CXI, dense HDF5, CrystFEL.
//
// `settings` is NULL, or a `name = value` on each line: detector, background, mask, blacklist,
// dataset, filter, photon_value, min_radius, max_radius, bin, distance, beam_centre, polarisation,
// mask_dataset, mask_polarity, bad_bits, bad_values, frame_axes.
// Where the files bring no detector, the plan's own serves. Photons on ignored pixels are not
// kept. With no photon file, only the detector and backgrounds are read.
int emc2d_read_files(emc2d_plan *plan,
                     int64_t n_files,
                     const char *const *photon_files,
                     const char *settings);

// Sets the classes from a result file, a Dragonfly model or raw float64. They must be on the
// plan's grid, so this needs the detector.
int emc2d_read_classes(emc2d_plan *plan, const char *path);

// Writes the result file, which is also a checkpoint. A file at `path` is replaced, but only once
// the new one is whole. Like a getter, this leaves the run as it is and is allowed in a callback.
// Of several ranks, all must call it, and rank 0 writes the results of all to its `path`.
int emc2d_save(emc2d_plan *plan, const char *path);

// Makes a plan from a result file. It has all but the frames, and its getters give the saved
// results. Given the same frames, by any call, it goes on bit for bit; others start a new run
// against its classes, or are for `emc2d_label`. Of several ranks, each loads the file, is given
// its communicator and any share of those frames, and takes up the run in its next collective call.
int emc2d_load(const char *path, emc2d_plan **plan);

// Makes the plan one rank of an MPI communicator; `MPI_Comm_c2f` gives its Fortran handle. The
// library duplicates it, and never starts or ends MPI. A build without MPI answers
// `EMC2D_ERROR_UNSUPPORTED`.
//
// This call is collective, and so from then on are `emc2d_iterate`, `emc2d_converge` and
// `emc2d_save`: every rank must make them, and a failure or a cancel on one reaches all. Each rank
// gives the same options, detector and model, and only its own frames, which may be none. Frames
// are ordered by rank. Getters are never collective, and describe the rank's own frames.
int emc2d_set_communicator(emc2d_plan *plan, int fortran_handle);

// Like `emc2d_set_communicator`, in any build and over any transport: the plan becomes `rank` of
// `n_ranks`, and passes `context` to the callback for every sum, already during this call.
// NULL makes the plan a lone one again, which is not collective.
int emc2d_set_sum_callback(emc2d_plan *plan,
                           int64_t rank,
                           int64_t n_ranks,
                           emc2d_sum_callback callback,
                           void *context);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* EMC2D_H */
