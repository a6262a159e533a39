// The host's rounding mode, flush-to-zero and traps change no result, and are as it left them.
#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "support.h"

static Data data;

static void round_upward(void) { fesetround(FE_UPWARD); }
static void round_toward_zero(void) { fesetround(FE_TOWARDZERO); }

static void flush_and_trap(void) {
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);  // as -ffast-math does
#endif
#ifdef __GLIBC__
    feenableexcept(FE_ALL_EXCEPT);
#endif
}

// Its second pixel is so far away that the solid angle is a subnormal number.
static void correct(double correction[2]) {
    const double x[] = {0.3, 0}, z[] = {0.7, 1e100};
    OK(emc2d_compute_correction(2, x, x, z, 1e-110, EMC2D_POLARISATION_X, correction));
}

static void nothing_changes_under(void (*set_mode)(void)) {
    double plain[2], found[2];
    fenv_t before = {0}, after = {0};
    correct(plain);
    CHECK(fpclassify(plain[1]) == FP_SUBNORMAL);
    feclearexcept(FE_ALL_EXCEPT);
    set_mode();
    fegetenv(&before);
    correct(found);
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_iterate(plan, 4));
    fegetenv(&after);
    fesetenv(FE_DFL_ENV);
    CHECK(!memcmp(&before, &after, sizeof before) && !memcmp(plain, found, sizeof plain));
    CHECK(matches_plain_run(plan, &data, 4));
    emc2d_plan_destroy(plan);
}

int main(void) {
    make_data(&data);
    nothing_changes_under(round_upward);
    nothing_changes_under(round_toward_zero);
    nothing_changes_under(flush_and_trap);
    return verdict();
}
