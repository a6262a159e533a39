// A whole life cycle under caps on the address space: each call answers OK or MEMORY, nothing is
// printed, and a call that was refused succeeds with the same bits once the cap is lifted.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { WIDTH = 48, N_PIXELS = WIDTH * WIDTH, N_FRAMES = 100, N_CLASSES = 3, N_ROTATIONS = 24 };
enum { N_VALUES = N_FRAMES * N_PIXELS, N_STATES = N_CLASSES * N_ROTATIONS };

static double x[N_PIXELS], y[N_PIXELS], background[N_PIXELS], out[N_FRAMES * N_STATES];
static int32_t dense[N_VALUES], pixels[N_VALUES], counts[N_VALUES], labels[N_FRAMES];
static int64_t offsets[N_FRAMES + 1];
static const char *photons[] = {"memory_photons.emc"};

// What a child does and finds.
static struct {
    const char *engine;
    long spare;  // bytes beyond those in use, or -1 for no cap
    bool each_call;  // whether the cap is set anew for each call, or only for the first
    int n_refused;
    double likelihood;
} life;

static void cap(long spare) {
    struct rlimit limit;
    long pages = 0;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    if (spare < 0) return;
    FILE *usage = fopen("/proc/self/statm", "r");
    CHECK(usage && fscanf(usage, "%ld", &pages) == 1 && fclose(usage) == 0);
    limit.rlim_cur = (rlim_t)(pages * sysconf(_SC_PAGESIZE) + spare);
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

#define STEP(call)                                        \
    do {                                                  \
        if (life.each_call) cap(life.spare);              \
        int code = (call);                                \
        if (code == EMC2D_ERROR_MEMORY) {                 \
            life.n_refused++;                             \
            CHECK(strlen(emc2d_last_error()) > 0);        \
            cap(-1);                                      \
            code = (call);                                \
        }                                                 \
        check_code(code, EMC2D_OK, "", #call, __FILE__, __LINE__); \
    } while (0)

static int iterate_to(emc2d_plan *plan, int64_t total) {
    int64_t done;
    int code = emc2d_get_int(plan, "iteration", &done);
    return code == EMC2D_OK ? emc2d_iterate(plan, total - done) : code;
}

static void live(void) {
    emc2d_plan *plan = NULL;
    cap(life.spare);
    STEP(emc2d_plan_create(N_CLASSES, N_ROTATIONS, &plan));
    STEP(emc2d_set_text(plan, "backend", "cpu"));
    STEP(emc2d_set_text(plan, "engine", life.engine));
    STEP(emc2d_set_int(plan, "threads", 2));
    STEP(emc2d_set_real(plan, "beta", 1));
    STEP(emc2d_set_detector(plan, N_PIXELS, x, y, NULL, NULL));
    STEP(emc2d_set_frames_sparse(plan, N_FRAMES, offsets[N_FRAMES], offsets, pixels, counts));
    STEP(emc2d_add_frames_dense(plan, N_FRAMES, EMC2D_I32, dense, N_VALUES));
    STEP(emc2d_read_files(plan, 1, photons, NULL));
    STEP(emc2d_set_backgrounds(plan, 1, background, N_PIXELS));
    STEP(iterate_to(plan, 3));
    STEP(emc2d_get_assignments(plan, labels, NULL, NULL, N_FRAMES));
    STEP(emc2d_get_posterior(plan, 0, N_FRAMES, 1, labels, out, NULL, N_FRAMES));
    STEP(emc2d_get_log_likelihoods(plan, 0, N_FRAMES, out, N_FRAMES * N_STATES));
    STEP(emc2d_get_expected_counts(plan, 0, out, N_PIXELS));
    STEP(emc2d_get_array(plan, "misfit", out, N_FRAMES));
#ifndef WITHOUT_HDF5
    STEP(emc2d_save(plan, "memory_result.h5"));
    emc2d_plan_destroy(plan);
    STEP(emc2d_load("memory_result.h5", &plan));
    STEP(emc2d_set_text(plan, "backend", "cpu"));
    STEP(emc2d_set_int(plan, "threads", 2));
    STEP(emc2d_set_frames_dense(plan, N_FRAMES, EMC2D_I32, dense, N_VALUES));
    STEP(iterate_to(plan, 4));
#endif
    STEP(emc2d_get_real(plan, "log_likelihood", &life.likelihood));
    emc2d_plan_destroy(plan);
}

// Lives in a child, which starts with a fresh heap and may crash.
static void live_apart(const char *engine, long spare, bool each_call) {
    int ends[2], status = -1;
    life.engine = engine, life.spare = spare, life.each_call = each_call, life.n_refused = 0;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        live();
        _exit(write(ends[1], &life, sizeof life) != sizeof life || verdict());
    }
    close(ends[1]);
    bool has_ended = read(ends[0], &life, sizeof life) == sizeof life;
    close(ends[0]);
    if (waitpid(child, &status, 0) == child && has_ended && status == 0) return;
    fprintf(stderr, "%s engine, %ld kB to spare%s: status %d\n", engine, spare >> 10,
            each_call ? " for each call" : "", status);
    exit(EXIT_FAILURE);
}

static void sweep(const char *engine) {
    live_apart(engine, -1, false);
    double expected = life.likelihood;
    int n_refused = 0, run = 0;
    // In fine steps where calls are refused, and on past where each worker can have a heap of its own.
    for (long spare = 0; spare < 400L << 20; spare += (200 << 10) + spare / 12) {
        live_apart(engine, spare, run++ % 2);
        CHECK(life.likelihood == expected);
        n_refused += life.n_refused;
    }
    CHECK(n_refused > 50 && life.n_refused == 0);
}

int main(void) {
    uint64_t state = 1;
    for (int i = 0; i < N_PIXELS; i++)
        x[i] = i / WIDTH - 23.3, y[i] = i % WIDTH - 23.6, background[i] = 0.01;
    for (int d = 0; d < N_FRAMES; d++) {
        int64_t end = offsets[d];
        // Pixels out of order make the library sort them.
        for (int i = N_PIXELS; i-- > 0;)
            if (uniform(&state) < (x[i] > d % 3 * y[i] ? 0.2 : 0.05))
                pixels[end] = i, counts[end++] = dense[d * N_PIXELS + i] = 1;
        offsets[d + 1] = end;
    }
    // Dragonfly's dense form, which is read by a thread of its own.
    int32_t header[256] = {N_FRAMES, N_PIXELS, 1};
    FILE *file = fopen(photons[0], "wb");
    CHECK(file && fwrite(header, sizeof header, 1, file) && fwrite(dense, sizeof dense, 1, file));
    CHECK(fclose(file) == 0);
    sweep("direct");
    sweep("harmonic");
    return verdict();
}
