// Classifies a CXI file, reports each iteration, and saves its work even after Ctrl-C.
//   emc2d simulate sample --cxi && long_run sample/frames.cxi result.h5
#include <emc2d.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
    if ((call) != EMC2D_OK) return fprintf(stderr, "%s\n", emc2d_last_error()), 1

static volatile sig_atomic_t stop_requested;

static void request_stop(int signal_number) { stop_requested = signal_number; }

static int report(emc2d_plan *plan, int64_t iteration, void *stream) {
    double likelihood;
    CHECK(emc2d_get_real(plan, "log_likelihood", &likelihood));
    fprintf(stream, "iteration %lld: %g\n", (long long)iteration, likelihood);
    return stop_requested;  // anything but 0 cancels
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: long_run PHOTONS RESULT\n"), 2;
    emc2d_plan *plan;
    CHECK(emc2d_plan_create(4, 60, &plan));

    const char *photons[] = {argv[1]};
    CHECK(emc2d_read_files(plan, 1, photons, "min_radius = 2\nmax_radius = 300"));

    signal(SIGINT, request_stop);
    CHECK(emc2d_set_progress_callback(plan, report, stdout));
    int code = emc2d_converge(plan, 200);
    if (code != EMC2D_ERROR_CANCELLED) CHECK(code);
    CHECK(emc2d_save(plan, argv[2]));

    int64_t shape[4], n_axes;
    CHECK(emc2d_get_shape(plan, "class_counts", shape, &n_axes));
    int64_t length = shape[0] * shape[1] * shape[2] * shape[3];
    double *counts = malloc(length * sizeof *counts);
    CHECK(emc2d_get_array(plan, "class_counts", counts, length));

    for (int t = 0; t < length; t++) printf("class %d has %g frames\n", t, counts[t]);
    free(counts);
    emc2d_plan_destroy(plan);
    return 0;
}
