// Solves a small mixture of lopsided patterns, and writes it with its answer to mixture.txt:
// n_pixels, n_frames, image_size, x, y, counts[frame][pixel], labels, classes[class][x][y].
// Every other language must get that answer, bit for bit.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

enum { WIDTH = 15, HEIGHT = 12, N_PIXELS = WIDTH * HEIGHT, N_FRAMES = 150, KINDS = 3 };
static double x[N_PIXELS], y[N_PIXELS];
static uint8_t counts[N_FRAMES][N_PIXELS];

static void make_frames(void) {
    uint64_t state = 1;
    for (int i = 0; i < N_PIXELS; i++) x[i] = i / HEIGHT - 6.8, y[i] = i % HEIGHT - 5.3;
    for (int d = 0; d < N_FRAMES; d++) {
        double lobes = 1 + d % KINDS, angle = 6.283 * uniform(&state);
        for (int i = 0; i < N_PIXELS; i++) {
            // The twist tells a pattern from its mirror image.
            double phase = lobes * (atan2(y[i], x[i]) + angle) + 0.3 * hypot(x[i], y[i]);
            for (int k = 0; k < 6; k++) counts[d][i] += uniform(&state) < 0.16 + 0.15 * cos(phase);
        }
    }
}

int main(void) {
    make_frames();
    emc2d_plan *plan = NULL;
    int32_t labels[N_FRAMES];
    int64_t length;
    OK(emc2d_plan_create(KINDS, 24, &plan));
    OK(emc2d_set_text(plan, "backend", "cpu"));
    OK(emc2d_set_int(plan, "threads", 2));
    OK(emc2d_set_int(plan, "seed", 7));
    OK(emc2d_set_detector(plan, N_PIXELS, x, y, NULL, NULL));
    OK(emc2d_set_frames_dense(plan, N_FRAMES, EMC2D_U8, counts, sizeof counts));
    OK(emc2d_converge(plan, 100));
    OK(emc2d_get_assignments(plan, labels, NULL, NULL, N_FRAMES));
    double *classes = fetch(plan, "classes", &length);
    CHECK(integer(plan, "converged") == 1);
    CHECK(labels[0] != labels[1] && labels[1] != labels[2] && labels[2] != labels[0]);
    for (int d = 0; d < N_FRAMES; d++) CHECK(labels[d] == labels[d % KINDS]);

    FILE *file = fopen("mixture.txt", "w");
    fprintf(file, "%d %d %d\n", N_PIXELS, N_FRAMES, (int)integer(plan, "image_size"));
    for (int i = 0; i < 2 * N_PIXELS; i++) fprintf(file, "%.17g\n", i < N_PIXELS ? x[i] : y[i - N_PIXELS]);
    for (int i = 0; i < N_FRAMES * N_PIXELS; i++) fprintf(file, "%d\n", counts[i / N_PIXELS][i % N_PIXELS]);
    for (int d = 0; d < N_FRAMES; d++) fprintf(file, "%d\n", (int)labels[d]);
    for (int64_t i = 0; i < length; i++) fprintf(file, "%.17g\n", classes[i]);
    CHECK(fclose(file) == 0);
    free(classes);
    emc2d_plan_destroy(plan);
    return verdict();
}
