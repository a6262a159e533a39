// Times emc2d_label on a hundred sparse trains, and holds its labels against the command's.
//   emc2d classify PHOTONS --model MODEL -o LABELS && labelling MODEL PHOTONS LABELS
// A file with fewer trains is gone through again. The first train's time includes preparing the model.
#define _POSIX_C_SOURCE 200809L
#include <emc2d.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TRAIN = 352, N_TRAINS = 100 };

typedef struct {
    int64_t offsets[TRAIN + 1];
    int32_t *pixels, *counts;
} Train;

static void check(int code) {
    if (code != EMC2D_OK) fprintf(stderr, "%s\n", emc2d_last_error()), exit(1);
}

static void *resize(void *values, size_t bytes) {
    if (!(values = realloc(values, bytes + 1))) perror("labelling"), exit(1);
    return values;
}

static emc2d_plan *load(const char *path) {
    emc2d_plan *plan;
    check(emc2d_load(path, &plan));
    return plan;
}

static double *fetch(emc2d_plan *plan, const char *name, int64_t *length) {
    int64_t shape[4], n_axes;
    check(emc2d_get_shape(plan, name, shape, &n_axes));
    *length = shape[0] * shape[1] * shape[2] * shape[3];
    double *values = resize(NULL, *length * sizeof *values);
    check(emc2d_get_array(plan, name, values, *length));
    return values;
}

static Train read_train(emc2d_plan *recording, int64_t first) {
    Train train = {{0}, NULL, NULL};
    int64_t n_pixels, end = 0;
    double *frame = fetch(recording, "pixel_x", &n_pixels);
    for (int d = 0; d < TRAIN; d++) {
        check(emc2d_get_counts(recording, first + d, frame, n_pixels));
        train.pixels = resize(train.pixels, (end + n_pixels) * sizeof(int32_t));
        train.counts = resize(train.counts, (end + n_pixels) * sizeof(int32_t));
        for (int32_t i = 0; i < n_pixels; i++)
            if (frame[i] > 0) train.pixels[end] = i, train.counts[end++] = (int32_t)frame[i];
        train.offsets[d + 1] = end;
    }
    free(frame);
    return train;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc != 4) return fprintf(stderr, "usage: labelling MODEL PHOTONS LABELS\n"), 2;
    emc2d_plan *plan = load(argv[1]), *recording = load(argv[1]);
    const char *photons[] = {argv[2]};
    int64_t n_frames, n_voxels;
    double *expected = fetch(load(argv[3]), "label", &n_frames), labels[TRAIN];
    double *before = fetch(plan, "classes", &n_voxels);
    int n_own = n_frames / TRAIN < N_TRAINS ? (int)(n_frames / TRAIN) : N_TRAINS, n_same = 0;
    if (n_own == 0) return fprintf(stderr, "a train has %d frames\n", TRAIN), 2;
    static Train trains[N_TRAINS];
    check(emc2d_read_files(recording, 1, photons, NULL));
    for (int t = 0; t < n_own; t++) trains[t] = read_train(recording, t * TRAIN);

    double wall = -seconds(CLOCK_MONOTONIC), cpu = -seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (int t = 0; t < N_TRAINS; t++) {
        const Train *train = &trains[t % n_own];
        check(emc2d_set_frames_sparse(plan, TRAIN, train->offsets[TRAIN], train->offsets,
                                      train->pixels, train->counts));
        check(emc2d_label(plan));
        check(emc2d_get_array(plan, "label", labels, TRAIN));
        for (int d = 0; d < TRAIN && t < n_own; d++) n_same += labels[d] == expected[t * TRAIN + d];
    }
    wall += seconds(CLOCK_MONOTONIC), cpu += seconds(CLOCK_PROCESS_CPUTIME_ID);

    int is_kept = !memcmp(before, fetch(plan, "classes", &n_voxels), n_voxels * sizeof *before);
    printf("%d trains of %d frames: %.2f s, with %.2f s of CPU; %.0f frames a second\n", N_TRAINS, TRAIN,
           wall, cpu, N_TRAINS * TRAIN / wall);
    printf("%d of %d labels are the command's; the classes %s\n", n_same, n_own * TRAIN,
           is_kept ? "keep their bits" : "have changed");
    return !is_kept;
}
