// A host may unload the library at any time, even while it has a plan. Takes the library's path.
#include <dlfcn.h>
#include <emc2d.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), exit(1)

// Calls an export by its name, with the type that the header gives it.
#define CALL(name, ...) (__extension__(__typeof__(name) *) dlsym(library, #name))(__VA_ARGS__)

enum { SIDE = 9, PIXELS = SIDE * SIDE, FRAMES = 4 };

static const char *path;
static emc2d_plan *kept;

static void *load_use_and_unload(void *keeps_plan) {
    double x[PIXELS], y[PIXELS];
    uint8_t counts[FRAMES * PIXELS];
    for (int i = 0; i < PIXELS; i++) x[i] = i / SIDE - 4, y[i] = i % SIDE - 4;
    for (int i = 0; i < FRAMES * PIXELS; i++) counts[i] = i % 5;

    void *library = dlopen(path, RTLD_NOW);
    emc2d_plan *plan;
    REQUIRE(library && CALL(emc2d_plan_create, 2, 4, &plan) == EMC2D_OK);
    REQUIRE(CALL(emc2d_set_text, plan, "backend", "cpu") == EMC2D_OK);
    REQUIRE(CALL(emc2d_set_detector, plan, PIXELS, x, y, NULL, NULL) == EMC2D_OK);
    REQUIRE(CALL(emc2d_set_frames_dense, plan, FRAMES, EMC2D_U8, counts, sizeof counts) == EMC2D_OK);
    REQUIRE(CALL(emc2d_iterate, plan, 1) == EMC2D_OK);
    // It leaves a message, which this thread frees as it ends, after the unloading.
    REQUIRE(CALL(emc2d_iterate, plan, -1) == EMC2D_ERROR_ARGUMENT);
    if (keeps_plan) kept = plan;
    else CALL(emc2d_plan_destroy, plan);
    REQUIRE(dlclose(library) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    path = argv[1];
    for (int round = 0; round < 4; round++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, load_use_and_unload, round == 2 ? &kept : NULL) == 0);
        REQUIRE(pthread_join(thread, NULL) == 0);
    }
    // The kept plan's workers have slept in the library's code all along.
    void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    REQUIRE(library && CALL(emc2d_iterate, kept, 1) == EMC2D_OK);
    CALL(emc2d_plan_destroy, kept);
    return 0;
}
