// emc2d beside the host's own HDF5, OpenCL and OpenMP.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <hdf5.h>
#include <omp.h>
#include <string.h>

#include "support.h"

static Data data;

static bool comes_from(void *function, const char *library) {
    Dl_info found;
    return dladdr(function, &found) && strstr(found.dli_fname, library);
}

static void each_hdf5_keeps_to_itself(void) {
    unsigned major, minor, release;
    CHECK(H5get_libversion(&major, &minor, &release) >= 0);
    CHECK(major == H5_VERS_MAJOR && minor == H5_VERS_MINOR && comes_from(H5Fopen, "libhdf5"));

    hid_t own = H5Fcreate("own.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    emc2d_plan *plan = plan_with_frames(&data), *loaded = NULL;
    OK(emc2d_iterate(plan, 2));
    OK(emc2d_save(plan, "result.h5"));
    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 1 && H5Fclose(own) >= 0);

    int32_t stored[FRAMES], classes[FRAMES];
    hid_t file = H5Fopen("result.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "frames/class", H5P_DEFAULT);
    CHECK(H5Dread(dataset, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored) >= 0);
    OK(emc2d_get_assignments(plan, classes, NULL, NULL, FRAMES));
    CHECK(memcmp(stored, classes, sizeof stored) == 0);

    // The host shuts its HDF5 down, and emc2d's goes on.
    CHECK(H5close() >= 0);
    OK(emc2d_load("result.h5", &loaded));
    CHECK(matches_plain_run(loaded, &data, 2));
    emc2d_plan_destroy(loaded);
    emc2d_plan_destroy(plan);
}

static void the_host_keeps_its_opencl(void) {
    cl_uint before = 0, after = 0;
    static char devices[1 << 16];
    CHECK(comes_from(clGetPlatformIDs, "libOpenCL"));
    clGetPlatformIDs(0, NULL, &before);
    OK(emc2d_list("devices", devices, sizeof devices, NULL));
    CHECK(before == 0 || strstr(devices, "\nopencl\t0\t"));
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_text(plan, "backend", "auto"));
    OK(emc2d_iterate(plan, 1));
    emc2d_plan_destroy(plan);
    clGetPlatformIDs(0, NULL, &after);
    CHECK(after == before);
}

static void a_plan_on_each_openmp_thread(void) {
    int finished = 0;
    omp_set_dynamic(0);
    omp_set_num_threads(3);
#pragma omp parallel reduction(+ : finished)
    {
        emc2d_plan *plan = plan_with_frames(&data);
        OK(emc2d_iterate(plan, 3));
        finished += matches_plain_run(plan, &data, 3);
        emc2d_plan_destroy(plan);
    }
    CHECK(finished == 3 && omp_get_max_threads() == 3);
}

int main(void) {
    make_data(&data);
    each_hdf5_keeps_to_itself();
    the_host_keeps_its_opencl();
    a_plan_on_each_openmp_thread();
    return verdict();
}
