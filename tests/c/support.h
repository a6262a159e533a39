// Checks, and a small data set, for the C tests. A test that passes prints nothing.
#ifndef SUPPORT_H
#define SUPPORT_H

#include <emc2d.h>
#include <stdbool.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) check_code((call), EMC2D_OK, "", #call, __FILE__, __LINE__)
// The call must fail with EMC2D_ERROR_<code>, and with `words` in its message.
#define REFUSED(call, code, words) \
    check_code((call), EMC2D_ERROR_##code, (words), #call, __FILE__, __LINE__)

void check(bool holds, const char *what, const char *file, int line);
void check_code(int code, int expected, const char *words, const char *what, const char *file,
                int line);
// What main returns.
int verdict(void);

enum { SIDE = 11, PIXELS = SIDE * SIDE, FRAMES = 40, CLASSES = 2, ROTATIONS = 6 };

// The same frames, dense and sparse.
typedef struct {
    double x[PIXELS], y[PIXELS];
    uint8_t dense[FRAMES][PIXELS];
    int64_t offsets[FRAMES + 1];
    int32_t pixels[FRAMES * PIXELS], counts[FRAMES * PIXELS];
} Data;

// A random number from 0 to 1, the same on every machine.
double uniform(uint64_t *state);
void make_data(Data *data);
int set_sparse(emc2d_plan *plan, const Data *data);
emc2d_plan *plan_with_detector(const Data *data);
emc2d_plan *plan_with_frames(const Data *data);

int64_t integer(emc2d_plan *plan, const char *name);
// The whole of an array, for the caller to free.
double *fetch(emc2d_plan *plan, const char *name, int64_t *length);
// Whether a plan's classes and fluences are, bit for bit, those of an undisturbed run.
bool matches_plain_run(emc2d_plan *plan, const Data *data, int64_t n_iterations);

#endif
