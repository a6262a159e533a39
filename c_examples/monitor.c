// Labels one train of frames after another with the classes of an earlier run.
//   monitor result.h5 frames.cxi
#include <emc2d.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
    if ((call) != EMC2D_OK) return fprintf(stderr, "%s\n", emc2d_last_error()), 1

enum { TRAIN = 352 };

static void warn(const char *message, void *stream) { fprintf(stream, "warning: %s\n", message); }

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: monitor MODEL PHOTONS\n"), 2;

    // A second plan stands in for the detector, which would send the trains.
    emc2d_plan *recording;
    const char *photons[] = {argv[2]};
    int64_t n_recorded, n_pixels;
    CHECK(emc2d_load(argv[1], &recording));
    CHECK(emc2d_read_files(recording, 1, photons, NULL));
    CHECK(emc2d_get_int(recording, "n_frames", &n_recorded));
    CHECK(emc2d_get_int(recording, "n_pixels", &n_pixels));
    double *counts = malloc(TRAIN * n_pixels * sizeof *counts), labels[TRAIN];
    if (!counts) return perror("monitor"), 1;

    emc2d_plan *plan;
    CHECK(emc2d_load(argv[1], &plan));
    CHECK(emc2d_set_log_callback(plan, warn, stderr));
    for (int64_t first = 0; first < n_recorded; first += TRAIN) {
        int n_frames = n_recorded - first < TRAIN ? (int)(n_recorded - first) : TRAIN, n_hits = 0;
        for (int d = 0; d < n_frames; d++)
            CHECK(emc2d_get_counts(recording, first + d, counts + d * n_pixels, n_pixels));

        CHECK(emc2d_set_frames_dense(plan, n_frames, EMC2D_F64, counts, n_frames * n_pixels));
        CHECK(emc2d_label(plan));
        CHECK(emc2d_get_array(plan, "label", labels, n_frames));  // -1 for a blank or spoilt frame

        for (int d = 0; d < n_frames; d++) n_hits += labels[d] >= 0;
        printf("train %d: %d hits in %d frames\n", (int)(first / TRAIN), n_hits, n_frames);
    }
    free(counts);
    emc2d_plan_destroy(plan);
    emc2d_plan_destroy(recording);
    return 0;
}
