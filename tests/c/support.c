#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool failed;

void check(bool holds, const char *what, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s is false\n", file, line, what);
    failed = true;
}

void check_code(int code, int expected, const char *words, const char *what, const char *file,
                int line) {
    if (code == expected && strstr(emc2d_last_error(), words)) return;
    fprintf(stderr, "%s:%d: %s\n  gave %d \"%s\"\n  but %d \"%s\" was expected\n", file, line, what,
            code, code ? emc2d_last_error() : "", expected, words);
    failed = true;
}

int verdict(void) { return failed ? EXIT_FAILURE : EXIT_SUCCESS; }

double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return ldexp((double)(*state >> 11), -53);
}

void make_data(Data *data) {
    uint64_t state = 1;
    int64_t n_entries = 0;
    memset(data, 0, sizeof *data);
    for (int i = 0; i < PIXELS; i++) data->x[i] = i / SIDE - 5.2, data->y[i] = i % SIDE - 4.9;
    for (int d = 0; d < FRAMES; d++) {
        double lobes = 1 + d % 2, angle = 6.283 * uniform(&state);
        for (int i = 0; i < PIXELS; i++) {
            double chance = 0.2 * (1 + cos(lobes * (atan2(data->y[i], data->x[i]) + angle)));
            for (int trial = 0; trial < 4; trial++) data->dense[d][i] += uniform(&state) < chance;
            if (data->dense[d][i] == 0) continue;
            data->pixels[n_entries] = i;
            data->counts[n_entries++] = data->dense[d][i];
        }
        data->offsets[d + 1] = n_entries;
    }
}

int set_sparse(emc2d_plan *plan, const Data *data) {
    return emc2d_set_frames_sparse(plan, FRAMES, data->offsets[FRAMES], data->offsets, data->pixels,
                                   data->counts);
}

emc2d_plan *plan_with_detector(const Data *data) {
    emc2d_plan *plan = NULL;
    OK(emc2d_plan_create(CLASSES, ROTATIONS, &plan));
    OK(emc2d_set_text(plan, "backend", "cpu"));
    OK(emc2d_set_int(plan, "threads", 2));
    OK(emc2d_set_detector(plan, PIXELS, data->x, data->y, NULL, NULL));
    return plan;
}

emc2d_plan *plan_with_frames(const Data *data) {
    emc2d_plan *plan = plan_with_detector(data);
    OK(set_sparse(plan, data));
    return plan;
}

int64_t integer(emc2d_plan *plan, const char *name) {
    int64_t value = -1;
    OK(emc2d_get_int(plan, name, &value));
    return value;
}

double *fetch(emc2d_plan *plan, const char *name, int64_t *length) {
    int64_t shape[4] = {0}, n_axes;
    OK(emc2d_get_shape(plan, name, shape, &n_axes));
    *length = shape[0] * shape[1] * shape[2] * shape[3];
    double *values = calloc(*length + 1, sizeof *values);
    OK(emc2d_get_array(plan, name, values, *length));
    return values;
}

static bool same_array(emc2d_plan *first, emc2d_plan *second, const char *name) {
    int64_t length, other_length;
    double *values = fetch(first, name, &length), *others = fetch(second, name, &other_length);
    bool same = length == other_length && !memcmp(values, others, length * sizeof *values);
    free(values);
    free(others);
    return same;
}

bool matches_plain_run(emc2d_plan *plan, const Data *data, int64_t n_iterations) {
    emc2d_plan *plain = plan_with_frames(data);
    OK(emc2d_iterate(plain, n_iterations));
    bool same = same_array(plan, plain, "classes") && same_array(plan, plain, "fluence");
    emc2d_plan_destroy(plain);
    return same;
}
