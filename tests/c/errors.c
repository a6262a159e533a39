// Wrong calls get a clear error, write nothing, and leave the plan as it was.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static Data data, broken;
static double room[FRAMES * PIXELS];

static void nulls(emc2d_plan *plan) {
    int64_t number, shape[4], n_entries = data.offsets[FRAMES];
    REFUSED(emc2d_plan_create(2, 2, NULL), ARGUMENT, "plan is NULL");
    REFUSED(emc2d_iterate(NULL, 1), ARGUMENT, "plan is NULL");
    REFUSED(emc2d_get_int(NULL, "seed", &number), ARGUMENT, "plan is NULL");
    REFUSED(emc2d_set_detector(plan, PIXELS, data.x, NULL, NULL, NULL), ARGUMENT, "y is NULL");
    REFUSED(emc2d_set_frames_sparse(plan, FRAMES, n_entries, NULL, data.pixels, data.counts),
            ARGUMENT, "offsets is NULL");
    REFUSED(emc2d_add_frames_sparse(plan, FRAMES, n_entries, data.offsets, data.pixels, NULL),
            ARGUMENT, "counts is NULL");
    REFUSED(emc2d_set_frames_dense(plan, 1, EMC2D_U8, NULL, PIXELS), ARGUMENT, "counts is NULL");
    REFUSED(emc2d_set_backgrounds(plan, 1, NULL, PIXELS), ARGUMENT, "images is NULL");
    REFUSED(emc2d_set_int(plan, NULL, 1), ARGUMENT, "name is NULL");
    REFUSED(emc2d_set_text(plan, "method", NULL), ARGUMENT, "value is NULL");
    REFUSED(emc2d_get_int(plan, "seed", NULL), ARGUMENT, "value is NULL");
    REFUSED(emc2d_get_text(plan, "method", NULL, 8, &number), ARGUMENT, "value is NULL");
    REFUSED(emc2d_get_shape(plan, "fluence", shape, NULL), ARGUMENT, "n_axes is NULL");
    REFUSED(emc2d_get_array(plan, "fluence", NULL, FRAMES), ARGUMENT, "out is NULL");
    REFUSED(emc2d_set_array(plan, "fluence", NULL, FRAMES), ARGUMENT, "values is NULL");
    emc2d_plan_destroy(NULL);
}

static void wrong_lengths(emc2d_plan *plan) {
    for (int i = 0; i < FRAMES * PIXELS; i++) room[i] = 7;
    REFUSED(emc2d_get_classes(plan, room, 5), ARGUMENT, "is 5, but its shape [2, ");
    REFUSED(emc2d_get_array(plan, "fluence", room, FRAMES + 1), ARGUMENT, "is 41, but");
    REFUSED(emc2d_get_assignments(plan, NULL, room, NULL, FRAMES - 1), ARGUMENT, "is 39, but");
    REFUSED(emc2d_get_log_likelihoods(plan, 0, 2, room, 25), ARGUMENT, "[2, 2, 6] makes 24");
    REFUSED(emc2d_get_log_likelihoods(plan, FRAMES - 1, 2, room, 24), ARGUMENT, "40");
    REFUSED(emc2d_get_posterior(plan, 0, 2, 3, NULL, room, NULL, 5), ARGUMENT, "[2, 3] makes 6");
    REFUSED(emc2d_get_expected_counts(plan, 0, room, PIXELS - 1), ARGUMENT, "makes 121");
    REFUSED(emc2d_get_expected_counts(plan, FRAMES, room, PIXELS), ARGUMENT, "40");
    for (int i = 0; i < FRAMES * PIXELS; i++) CHECK(room[i] == 7);

    REFUSED(emc2d_set_array(plan, "fluence", room, FRAMES - 1), ARGUMENT, "39");
    REFUSED(emc2d_set_backgrounds(plan, 2, room, PIXELS), ARGUMENT, "[2, 121] makes 242");
    REFUSED(emc2d_set_frames_dense(plan, 2, EMC2D_F64, room, PIXELS), ARGUMENT, "makes 242");
    REFUSED(emc2d_set_frames_sparse(plan, FRAMES, 3, data.offsets, data.pixels, data.counts),
            ARGUMENT, "there are 3 entries");
    REFUSED(emc2d_set_detector(plan, INT64_MAX, room, room, NULL, NULL), ARGUMENT, "x cannot hold");
    REFUSED(emc2d_set_backgrounds(plan, INT64_MAX, room, PIXELS), ARGUMENT, "images");
}

static void negative_numbers(emc2d_plan *plan) {
    emc2d_plan *untouched = plan;
    REFUSED(emc2d_plan_create(-1, 4, &untouched), ARGUMENT, "n_classes is negative");
    REFUSED(emc2d_plan_create(2, 20000, &untouched), ARGUMENT, "rotations");
    CHECK(untouched == plan);
    REFUSED(emc2d_iterate(plan, -1), ARGUMENT, "n_iterations is negative");
    REFUSED(emc2d_converge(plan, -1), ARGUMENT, "max_iterations is negative");
    REFUSED(emc2d_get_array(plan, "fluence", room, -40), ARGUMENT, "length is negative");
    REFUSED(emc2d_get_log_likelihoods(plan, -1, 1, room, 12), ARGUMENT, "first_frame is negative");

    broken = data;
    broken.counts[broken.offsets[17]] = -3;
    REFUSED(set_sparse(plan, &broken), ARGUMENT, "has a negative count (-3)");
    CHECK(strstr(emc2d_last_error(), "frame 17: "));
    int32_t dense[PIXELS] = {[4] = -1};
    REFUSED(emc2d_add_frames_dense(plan, 1, EMC2D_I32, dense, PIXELS), ARGUMENT,
            "pixel 4 holds -1");
}

static void nans(emc2d_plan *plan) {
    broken = data;
    broken.x[9] = NAN;
    REFUSED(emc2d_set_detector(plan, PIXELS, broken.x, data.y, NULL, NULL), ARGUMENT,
            "pixel 9: x is NaN");
    REFUSED(emc2d_set_real(plan, "beta", NAN), ARGUMENT, "NaN");

    for (int i = 0; i < PIXELS; i++) room[i] = i == 9 ? NAN : 1;
    REFUSED(emc2d_set_frames_dense(plan, 1, EMC2D_F64, room, PIXELS), ARGUMENT,
            "pixel 9 holds NaN");
    REFUSED(emc2d_set_backgrounds(plan, 1, room, PIXELS), ARGUMENT, "NaN");
    REFUSED(emc2d_set_array(plan, "fluence", room, FRAMES), ARGUMENT, "NaN");
}

static void values_out_of_range(emc2d_plan *plan) {
    broken = data;
    broken.pixels[broken.offsets[17]] = PIXELS;
    REFUSED(set_sparse(plan, &broken), ARGUMENT,
            "frame 17: pixel 121 is outside the 121-pixel detector");
    broken = data;
    broken.offsets[3] = broken.offsets[FRAMES] + 1000;
    REFUSED(set_sparse(plan, &broken), ARGUMENT, "frame 3: offsets fall");

    uint8_t mask[PIXELS] = {[5] = 3};
    REFUSED(emc2d_set_detector(plan, PIXELS, data.x, data.y, NULL, mask), ARGUMENT,
            "pixel 5: mask is 3");
    float fractions[PIXELS] = {[2] = 0.5f};
    REFUSED(emc2d_set_frames_dense(plan, 1, EMC2D_F32, fractions, PIXELS), ARGUMENT, "holds 0.5");
    REFUSED(emc2d_set_frames_dense(plan, 1, 0, fractions, PIXELS), ARGUMENT, "count_type is 0");
    REFUSED(emc2d_set_frames_dense(plan, 1, EMC2D_F64, (char *)room + 1, PIXELS), ARGUMENT,
            "not aligned");
    REFUSED(emc2d_set_real(plan, "beta", 1.5), ARGUMENT, "1.5");
}

static void wrong_names(emc2d_plan *plan) {
    REFUSED(emc2d_set_real(plan, "voxelsize", 1), ARGUMENT, "voxel_size");
    REFUSED(emc2d_get_array(plan, "fluency", room, FRAMES), ARGUMENT, "fluence");
    REFUSED(emc2d_set_text(plan, "method", "fast"), ARGUMENT, "classic");
    REFUSED(emc2d_set_text(plan, "\xff", "1"), ARGUMENT, "not UTF-8");
    REFUSED(emc2d_set_int(plan, "n_frames", 1), ARGUMENT, "n_frames");
    REFUSED(emc2d_set_array(plan, "occupancy", room, FRAMES * CLASSES), ARGUMENT, "occupancy");
}

static void grid_changed_too_late(emc2d_plan *plan) {
    REFUSED(emc2d_set_real(plan, "voxel_size", 2), STATE, "voxel_size");
}

static void calls_out_of_order(void) {
    emc2d_plan *plan = NULL;
    OK(emc2d_plan_create(CLASSES, ROTATIONS, &plan));
    REFUSED(set_sparse(plan, &data), STATE, "detector");
    REFUSED(emc2d_set_backgrounds(plan, 1, room, PIXELS), STATE, "detector");
    REFUSED(emc2d_iterate(plan, 1), STATE, "detector");
    OK(emc2d_set_detector(plan, PIXELS, data.x, data.y, NULL, NULL));
    REFUSED(emc2d_iterate(plan, 1), STATE, "frames");
    REFUSED(emc2d_converge(plan, 1), STATE, "frames");
    REFUSED(emc2d_get_assignments(plan, NULL, room, NULL, FRAMES), STATE, "");

    OK(emc2d_set_text(plan, "backend", "cpu"));
    OK(emc2d_set_int(plan, "threads", 2));
    OK(set_sparse(plan, &data));
    OK(emc2d_iterate(plan, 2));
    CHECK(matches_plain_run(plan, &data, 2));
    emc2d_plan_destroy(plan);
}

int main(void) {
    CHECK(strcmp(emc2d_last_error(), "") == 0);
    make_data(&data);
    calls_out_of_order();

    void (*const mistakes[])(emc2d_plan *) = {
        nulls,       wrong_lengths,         negative_numbers,    nans,
        wrong_names, grid_changed_too_late, values_out_of_range,
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        emc2d_plan *plan = plan_with_frames(&data);
        OK(emc2d_iterate(plan, 1));
        mistakes[i](plan);
        OK(emc2d_iterate(plan, 1));
        CHECK(matches_plain_run(plan, &data, 2));
        emc2d_plan_destroy(plan);
    }
    return verdict();
}
