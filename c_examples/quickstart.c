// Makes noisy frames of two kinds of particle at random angles, and has emc2d sort them.
#include <emc2d.h>
#include <math.h>
#include <stdio.h>

#define CHECK(call) \
    if ((call) != EMC2D_OK) return fprintf(stderr, "%s\n", emc2d_last_error()), 1

enum { SIDE = 32, PIXELS = SIDE * SIDE, FRAMES = 400, CLASSES = 2, ROTATIONS = 36 };
static double x[PIXELS], y[PIXELS], score;
static uint8_t counts[FRAMES][PIXELS];
static int32_t class_of[FRAMES];

static double uniform(void) {
    static double state = 1;
    state = fmod(16807 * state, 2147483647);
    return state / 2147483647;
}

int main(void) {
    for (int i = 0; i < PIXELS; i++) x[i] = i / SIDE - 15.5, y[i] = i % SIDE - 15.5;
    for (int d = 0; d < FRAMES; d++) {  // even frames have two lobes, odd frames three
        double lobes = 2 + d % 2, angle = 6.283 * uniform();
        for (int i = 0; i < PIXELS; i++)
            counts[d][i] = uniform() < 0.1 * (1 + cos(lobes * (atan2(y[i], x[i]) + angle)));
    }

    emc2d_plan *plan;
    CHECK(emc2d_plan_create(CLASSES, ROTATIONS, &plan));
    CHECK(emc2d_set_detector(plan, PIXELS, x, y, NULL, NULL));
    CHECK(emc2d_set_frames_dense(plan, FRAMES, EMC2D_U8, counts, FRAMES * PIXELS));
    CHECK(emc2d_converge(plan, 100));
    CHECK(emc2d_get_assignments(plan, class_of, NULL, NULL, FRAMES));
    CHECK(emc2d_get_real(plan, "log_likelihood", &score));
    emc2d_plan_destroy(plan);

    int agree = 0;
    for (int d = 0; d < FRAMES; d++) agree += class_of[d] == d % 2;
    int right = agree > FRAMES / 2 ? agree : FRAMES - agree;  // the classes come in any order
    printf("%d of %d frames are in the right class\n", right, FRAMES);
    printf("the log-likelihood is %23.16E\n", score);
    return right < 0.95 * FRAMES;
}
