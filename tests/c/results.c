// Options, facts, arrays and per-frame results arrive whole and in the documented layout.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

enum { STATES = CLASSES * ROTATIONS };
static Data data;

static void options_read_back(void) {
    emc2d_plan *plan = plan_with_detector(&data);
    double beta = 0;
    OK(emc2d_set_text(plan, "beta", "0.25"));
    OK(emc2d_get_real(plan, "beta", &beta));
    CHECK(beta == 0.25);
    OK(emc2d_set_int(plan, "seed", INT64_MAX));
    CHECK(integer(plan, "seed") == INT64_MAX);

    char text[8] = "unused";
    int64_t needed = 0;
    OK(emc2d_set_text(plan, "method", "classic"));
    OK(emc2d_get_text(plan, "method", NULL, 0, &needed));
    CHECK(needed == 8);
    needed = 0;
    REFUSED(emc2d_get_text(plan, "method", text, 7, &needed), ARGUMENT, "needs 8 bytes");
    CHECK(needed == 8 && strcmp(text, "unused") == 0);
    OK(emc2d_get_text(plan, "method", text, 8, NULL));
    CHECK(strcmp(text, "classic") == 0);
    emc2d_plan_destroy(plan);
}

static void read_text(emc2d_plan *plan, const char *name) {
    char value[100];
    OK(emc2d_get_text(plan, name, value, sizeof value, NULL));
}

static void read_array(emc2d_plan *plan, const char *name) {
    int64_t length;
    free(fetch(plan, name, &length));
}

typedef void Reader(emc2d_plan *plan, const char *name);

static void read_all(emc2d_plan *plan, const char *table, Reader *read) {
    int64_t needed = 0;
    OK(emc2d_list(table, NULL, 0, &needed));
    char *listing = calloc(needed + 1, 1), name[100];
    OK(emc2d_list(table, listing, needed, NULL));
    CHECK(strncmp(listing, "name\t", 5) == 0);
    int n_names = 0;
    for (char *end = strchr(listing, '\n'); end && sscanf(end, "%99s", name) == 1; n_names++) {
        read(plan, name);
        end = strchr(end + 1, '\n');
    }
    CHECK(n_names >= 10);
    free(listing);
}

static void every_listed_name_can_be_read(emc2d_plan *plan) {
    read_all(plan, "options", read_text);
    read_all(plan, "facts", read_text);
    read_all(plan, "arrays", read_array);
    int64_t needed;
    REFUSED(emc2d_list("colours", NULL, 0, &needed), ARGUMENT, "options, facts, arrays or devices");
}

static void arrays_read_back(emc2d_plan *plan) {
    int64_t shape[4], n_axes, size = integer(plan, "image_size");
    OK(emc2d_get_shape(plan, "classes", shape, &n_axes));
    CHECK(n_axes == 3 && shape[0] == CLASSES && shape[3] == 1);
    CHECK(shape[1] == size && shape[2] == size);

    double fluence[FRAMES], found[FRAMES];
    for (int d = 0; d < FRAMES; d++) fluence[d] = 1 + d / 64.0;
    OK(emc2d_set_array(plan, "fluence", fluence, FRAMES));
    OK(emc2d_get_array(plan, "fluence", found, FRAMES));
    CHECK(memcmp(found, fluence, sizeof found) == 0);
}

// The counts expected of a frame must give the log-likelihood of its assigned class and angle.
static void results_agree_on_a_frame(emc2d_plan *plan, int frame) {
    int32_t classes[FRAMES];
    double angles[FRAMES], chances[FRAMES], expected[PIXELS], table[CLASSES][ROTATIONS], sum = 0;
    OK(emc2d_get_assignments(plan, classes, NULL, NULL, FRAMES));
    OK(emc2d_get_assignments(plan, NULL, angles, chances, FRAMES));
    OK(emc2d_get_expected_counts(plan, frame, expected, PIXELS));
    OK(emc2d_get_log_likelihoods(plan, frame, 1, table[0], STATES));
    for (int i = 0; i < PIXELS; i++) sum += data.dense[frame][i] * log(expected[i]) - expected[i];
    long rotation = lround(angles[frame] * ROTATIONS / (2 * acos(-1)));
    CHECK(fabs(table[classes[frame]][rotation] - sum) < 1e-3);

    int32_t state_classes[STATES];
    double state_chances[STATES], class_chance = 0;
    OK(emc2d_get_posterior(plan, frame, 1, STATES, state_classes, NULL, state_chances, STATES));
    for (int s = 0; s < STATES; s++)
        if (state_classes[s] == classes[frame]) class_chance += state_chances[s];
    CHECK(fabs(class_chance - chances[frame]) < 1e-3);
}

static void converging_stops_at_the_limit_or_before(void) {
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_converge(plan, 1));
    CHECK(integer(plan, "iteration") == 1 && !integer(plan, "converged"));
    OK(emc2d_converge(plan, 1000));
    int64_t made = integer(plan, "iteration");
    CHECK(made < 1000 && integer(plan, "converged"));
    OK(emc2d_converge(plan, 5));
    CHECK(integer(plan, "iteration") == made);
    OK(emc2d_iterate(plan, 2));
    CHECK(integer(plan, "iteration") == made + 2);
    emc2d_plan_destroy(plan);
}

int main(void) {
    int major, minor, patch;
    CHECK(sscanf(emc2d_version(), "%d.%d.%d", &major, &minor, &patch) == 3);
    make_data(&data);
    options_read_back();
    converging_stops_at_the_limit_or_before();

    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_iterate(plan, 3));
    every_listed_name_can_be_read(plan);
    results_agree_on_a_frame(plan, 0);
    results_agree_on_a_frame(plan, FRAMES - 1);
    arrays_read_back(plan);
    emc2d_plan_destroy(plan);
    return verdict();
}
