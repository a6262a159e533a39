// Reading files, saving and loading. The files go to the folder in which the test runs.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static Data data;
static const char *const photons[] = {"files_photons.emc"}, *const cut[] = {"files_cut.emc"};

// Dragonfly's dense int32 form, less `missing` counts at its end.
static void write_photons(const char *path, int missing) {
    static int32_t words[256 + FRAMES * PIXELS] = {FRAMES, PIXELS, 1};
    for (int i = 0; i < FRAMES * PIXELS; i++) words[256 + i] = data.dense[i / PIXELS][i % PIXELS];
    FILE *file = fopen(path, "wb");
    CHECK(fwrite(words, sizeof words - 4 * missing, 1, file) == 1 && fclose(file) == 0);
}

static void frames_on_the_plans_detector(void) {
    emc2d_plan *plan = plan_with_detector(&data);
    OK(emc2d_read_files(plan, 1, photons, NULL));
    OK(emc2d_iterate(plan, 1));

    const char *const with_null[] = {photons[0], NULL}, *const absent[] = {"files_absent.emc"};
    REFUSED(emc2d_read_files(plan, 1, cut, NULL), FILE, "files_cut.emc: the file is truncated");
    REFUSED(emc2d_read_files(plan, 1, absent, NULL), FILE, "files_absent.emc: No such file");
    REFUSED(emc2d_read_files(plan, 2, with_null, NULL), ARGUMENT, "photon_files[1] is NULL");
    REFUSED(emc2d_read_files(plan, -1, photons, NULL), ARGUMENT, "n_files is negative");
    REFUSED(emc2d_read_files(plan, 1, photons, "bin"), ARGUMENT, "name = value");
    REFUSED(emc2d_read_files(plan, 1, photons, "bins = 2"), ARGUMENT, "the nearest is bin");
    REFUSED(emc2d_read_files(plan, 1, photons, "min_radius = 99"), FILE, "no usable pixel");
    REFUSED(emc2d_read_classes(plan, photons[0]), FILE, "files_photons.emc: its classes are");

    OK(emc2d_iterate(plan, 1));
    CHECK(matches_plain_run(plan, &data, 2));
    emc2d_plan_destroy(plan);
}

static void detector_and_settings(void) {
    FILE *file = fopen("files_panel.geom", "w");
    fputs("res = 1000\np/min_fs = 0\np/max_fs = 10\np/min_ss = 0\np/max_ss = 10\n"
          "p/fs = y\np/ss = x\np/corner_x = -5.7\np/corner_y = -5.4\n", file);
    fclose(file);
    emc2d_plan *plan = NULL;
    OK(emc2d_plan_create(CLASSES, ROTATIONS, &plan));
    REFUSED(emc2d_read_files(plan, 1, photons, NULL), ARGUMENT, "no pixel positions");
    OK(emc2d_read_files(plan, 0, NULL, "detector = files_panel.geom\ndistance = 1"));
    CHECK(integer(plan, "n_pixels") == PIXELS && integer(plan, "n_frames") == 0);

    const char *const twice[] = {photons[0], photons[0]};
    OK(emc2d_read_files(plan, 2, twice, "detector=files_panel.geom\n\ndistance=1m\nmax_radius=4\n"));
    int64_t length;
    double *found = fetch(plan, "photons", &length), expected = 0;
    for (int i = 0; i < PIXELS; i++) expected += data.dense[3][i] * (hypot(data.x[i], data.y[i]) <= 4);
    CHECK(length == 2 * FRAMES && found[FRAMES + 3] == expected);
    free(found);
    emc2d_plan_destroy(plan);
}

#ifdef WITHOUT_HDF5
static void saving_and_loading(void) {
    emc2d_plan *plan = plan_with_frames(&data);
    REFUSED(emc2d_save(plan, "files_result.h5"), UNSUPPORTED, "without it");
    emc2d_plan_destroy(plan);
}
#else
static int checkpoint(emc2d_plan *plan, int64_t iteration, void *path) {
    if (iteration == 2) OK(emc2d_save(plan, path));
    return 0;
}

static void saving_and_loading(void) {
    char path[] = "files_result.h5";
    emc2d_plan *plan = plan_with_frames(&data), *loaded = NULL;
    OK(emc2d_set_progress_callback(plan, checkpoint, path));
    OK(emc2d_iterate(plan, 4));
    REFUSED(emc2d_save(plan, "files_absent/result.h5"), FILE, "cannot write");
    REFUSED(emc2d_save(plan, NULL), ARGUMENT, "path is NULL");
    REFUSED(emc2d_load(photons[0], &loaded), FILE, "no emc2d result");
    REFUSED(emc2d_load(path, NULL), ARGUMENT, "plan is NULL");
    CHECK(loaded == NULL && matches_plain_run(plan, &data, 4));

    for (int from_file = 0; from_file < 2; from_file++) {
        OK(emc2d_load(path, &loaded));
        CHECK(matches_plain_run(loaded, &data, 2));
        REFUSED(emc2d_iterate(loaded, 1), STATE, "frames");
        OK(from_file ? emc2d_read_files(loaded, 1, photons, NULL) : set_sparse(loaded, &data));
        OK(emc2d_iterate(loaded, 3));
        CHECK(integer(loaded, "iteration") == 5 && matches_plain_run(loaded, &data, 5));
        emc2d_plan_destroy(loaded);
    }

    emc2d_plan *started = plan_with_detector(&data);
    OK(emc2d_save(plan, path));
    OK(emc2d_read_classes(started, path));
    int64_t length;
    double *expected = fetch(plan, "classes", &length), *found = fetch(started, "classes", &length);
    for (int64_t i = 0; i < length; i++) CHECK(fabs(found[i] - expected[i]) < 1e-3);
    free(expected);
    free(found);
    emc2d_plan_destroy(started);
    emc2d_plan_destroy(plan);
}
#endif

int main(void) {
    make_data(&data);
    write_photons(photons[0], 0);
    write_photons(cut[0], 1);
    frames_on_the_plans_detector();
    detector_and_settings();
    saving_and_loading();
    return verdict();
}
