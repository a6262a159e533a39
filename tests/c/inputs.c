// Every way of giving the same frames gives the same run.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static Data data;

static void check_run_and_destroy(emc2d_plan *plan) {
    CHECK(integer(plan, "n_frames") == FRAMES);
    OK(emc2d_iterate(plan, 2));
    CHECK(matches_plain_run(plan, &data, 2));
    emc2d_plan_destroy(plan);
}

static void dense_in_every_type(void) {
    enum { LENGTH = FRAMES * PIXELS };
    static uint16_t u16[LENGTH];
    static int32_t i32[LENGTH];
    static float f32[LENGTH];
    static double f64[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        f64[i] = f32[i] = i32[i] = u16[i] = data.dense[i / PIXELS][i % PIXELS];
    const int types[] = {EMC2D_U8, EMC2D_U16, EMC2D_I32, EMC2D_F32, EMC2D_F64};
    const void *counts[] = {data.dense, u16, i32, f32, f64};
    for (int k = 0; k < 5; k++) {
        emc2d_plan *plan = plan_with_frames(&data);
        OK(emc2d_set_frames_dense(plan, FRAMES, types[k], counts[k], LENGTH));
        check_run_and_destroy(plan);
    }
}

static void junk_on_an_ignored_pixel(void) {
    uint8_t mask[PIXELS] = {[7] = 2};
    float frame[PIXELS] = {[7] = NAN, [8] = 3};
    int64_t offsets[] = {0, 2}, length;
    int32_t pixels[] = {7, 8}, counts[] = {-1, 4};
    emc2d_plan *plan = plan_with_detector(&data);
    REFUSED(emc2d_set_frames_dense(plan, 1, EMC2D_F32, frame, PIXELS), ARGUMENT, "pixel 7 holds");
    OK(emc2d_set_detector(plan, PIXELS, data.x, data.y, NULL, mask));
    OK(emc2d_set_frames_dense(plan, 1, EMC2D_F32, frame, PIXELS));
    OK(emc2d_add_frames_sparse(plan, 1, 2, offsets, pixels, counts));
    double *photons = fetch(plan, "photons", &length);
    CHECK(length == 2 && photons[0] == 3 && photons[1] == 4);
    free(photons);
    emc2d_plan_destroy(plan);
}

static void batches_of_both_forms(void) {
    enum { FIRST = 13, REST = FRAMES - FIRST };
    emc2d_plan *plan = plan_with_detector(&data);
    OK(emc2d_add_frames_dense(plan, FIRST, EMC2D_U8, data.dense, FIRST * PIXELS));
    int64_t start = data.offsets[FIRST], offsets[REST + 1];
    for (int d = 0; d <= REST; d++) offsets[d] = data.offsets[FIRST + d] - start;
    OK(emc2d_add_frames_sparse(plan, REST, offsets[REST], offsets, data.pixels + start,
                               data.counts + start));
    check_run_and_destroy(plan);
}

static void one_entry_a_photon_backwards_then_overwritten(void) {
    static int32_t pixels[4 * FRAMES * PIXELS], ones[4 * FRAMES * PIXELS];
    int64_t offsets[FRAMES + 1] = {0}, n = 0;
    for (int d = 0; d < FRAMES; d++) {
        for (int i = PIXELS - 1; i >= 0; i--)
            for (int k = 0; k < data.dense[d][i]; k++) pixels[n] = i, ones[n++] = 1;
        offsets[d + 1] = n;
    }
    emc2d_plan *plan = plan_with_detector(&data);
    OK(emc2d_set_frames_sparse(plan, FRAMES, n, offsets, pixels, ones));
    memset(pixels, 0, sizeof pixels);
    check_run_and_destroy(plan);
}

static void backgrounds_set_and_removed(void) {
    double images[2 * PIXELS];
    for (int i = 0; i < 2 * PIXELS; i++) images[i] = 0.001 * i;
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_backgrounds(plan, 2, images, 2 * PIXELS));
    int64_t length;
    double *found = fetch(plan, "backgrounds", &length);
    CHECK(length == 2 * PIXELS && memcmp(found, images, sizeof images) == 0);
    free(found);
    OK(emc2d_set_backgrounds(plan, 0, NULL, 0));
    check_run_and_destroy(plan);
}

static void correction_from_geometry(void) {
    // On the axis, and on a 3-4-5 triangle, where the solid angle is 2 * 4 / 125.
    double x[] = {0, 3}, y[] = {0, 0}, z[] = {4, 4}, found[2];
    const int polarisations[] = {EMC2D_POLARISATION_X, EMC2D_POLARISATION_Y,
                                 EMC2D_POLARISATION_NONE};
    const double factors[] = {0.64, 1, 0.82};
    for (int k = 0; k < 3; k++) {
        OK(emc2d_compute_correction(2, x, y, z, 2, polarisations[k], found));
        CHECK(fabs(found[0] - 0.125) < 1e-15 && fabs(found[1] - 0.064 * factors[k]) < 1e-15);
    }
    found[0] = 7;
    REFUSED(emc2d_compute_correction(2, x, y, z, 2, 3, found), ARGUMENT, "polarisation is 3");
    REFUSED(emc2d_compute_correction(2, x, y, z, NAN, 0, found), ARGUMENT, "area is NaN");
    y[1] = NAN;
    REFUSED(emc2d_compute_correction(2, x, y, z, 2, 0, found), ARGUMENT, "pixel 1: ");
    CHECK(found[0] == 7);
}

int main(void) {
    make_data(&data);
    dense_in_every_type();
    junk_on_an_ignored_pixel();
    batches_of_both_forms();
    one_entry_a_photon_backwards_then_overwritten();
    backgrounds_set_and_removed();
    correction_from_geometry();
    return verdict();
}
