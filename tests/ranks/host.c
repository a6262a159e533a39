// A host with three MPI ranks and its own life cycle. tests/command/launched.rs builds and runs it.
#include <emc2d.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, emc2d_last_error()), exit(1)
#define OK(call) REQUIRE((call) == EMC2D_OK)
#define FAILS(call, code, words) REQUIRE((call) == (code) && strstr(emc2d_last_error(), words))

enum { SIDE = 12, PIXELS = SIDE * SIDE, FRAMES = 20, VOXELS = 2 * 19 * 19 };
static int rank;

static emc2d_plan *plan_with_frames(void) {
    double x[PIXELS], y[PIXELS];
    uint8_t counts[FRAMES * PIXELS];
    srand(1 + rank);
    for (int i = 0; i < PIXELS; i++) x[i] = i / SIDE - 5.5, y[i] = i % SIDE - 5.5;
    for (int i = 0; i < FRAMES * PIXELS; i++) counts[i] = rand() % 3 == 0;
    emc2d_plan *plan;
    OK(emc2d_plan_create(2, 8, &plan));
    OK(emc2d_set_detector(plan, PIXELS, x, y, NULL, NULL));
    OK(emc2d_set_frames_dense(plan, FRAMES, EMC2D_U8, counts, FRAMES * PIXELS));
    return plan;
}

static int64_t fact(emc2d_plan *plan, const char *name) {
    int64_t value;
    OK(emc2d_get_int(plan, name, &value));
    return value;
}

static int allreduce(double *values, int64_t length, void *communicator) {
    return MPI_Allreduce(MPI_IN_PLACE, values, (int)length, MPI_DOUBLE, MPI_SUM,
                         *(MPI_Comm *)communicator);
}

static int cancel_on_rank_1(emc2d_plan *plan, int64_t iteration, void *at) {
    (void)plan;
    return rank == 1 && iteration == *(int64_t *)at;
}

static int destroy_on_rank_2(emc2d_plan *plan, int64_t iteration, void *context) {
    (void)iteration, (void)context;
    if (rank == 2) emc2d_plan_destroy(plan);
    return 0;
}

static int save_each_time(emc2d_plan *plan, int64_t iteration, void *path) {
    (void)iteration;
    return emc2d_save(plan, path);
}

static void a_callback_gives_the_bits_of_a_communicator(void) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &part);
    int size = rank < 2 ? 2 : 1;
    emc2d_plan *plans[2] = {plan_with_frames(), plan_with_frames()};
    double classes[2][VOXELS];
    OK(emc2d_set_communicator(plans[0], MPI_Comm_c2f(part)));
    OK(emc2d_set_sum_callback(plans[1], rank % 2, size, allreduce, &part));
    for (int k = 1; k >= 0; k--) {
        if (k == 0) MPI_Comm_free(&part);  // the library has a copy of its own
        REQUIRE(fact(plans[k], "n_ranks") == size);
        OK(emc2d_iterate(plans[k], 3));
        OK(emc2d_get_classes(plans[k], classes[k], VOXELS));
        OK(emc2d_set_sum_callback(plans[k], 0, 0, NULL, NULL));
        REQUIRE(fact(plans[k], "n_ranks") == 1);
        emc2d_plan_destroy(plans[k]);
    }
    REQUIRE(memcmp(classes[0], classes[1], sizeof classes[0]) == 0);
}

static void one_ranks_trouble_reaches_all(void) {
    emc2d_plan *plan = plan_with_frames();
    OK(emc2d_set_communicator(plan, MPI_Comm_c2f(MPI_COMM_WORLD)));
    FAILS(emc2d_iterate(plan, rank == 2 ? -1 : 1), EMC2D_ERROR_ARGUMENT, "rank 2: n_iterations is");

    int64_t at = 2;
    OK(emc2d_set_progress_callback(plan, cancel_on_rank_1, &at));
    FAILS(emc2d_converge(plan, 50), EMC2D_ERROR_CANCELLED, "rank 1: cancelled by the progress");
    REQUIRE(fact(plan, "iteration") == 2);
    at = 3;  // the call's last iteration
    FAILS(emc2d_iterate(plan, 1), EMC2D_ERROR_CANCELLED, "rank 1: cancelled by the progress");
    FAILS(emc2d_save(plan, rank == 1 ? NULL : "host.h5"), EMC2D_ERROR_ARGUMENT, "rank 1: path is");

    OK(emc2d_set_progress_callback(plan, save_each_time, "host.h5"));
    OK(emc2d_iterate(plan, 2));
    emc2d_plan *loaded;
    OK(emc2d_load("host.h5", &loaded));
    REQUIRE(fact(loaded, "n_frames") == 3 * FRAMES && fact(loaded, "iteration") == 5);
    emc2d_plan_destroy(loaded);

    OK(emc2d_set_progress_callback(plan, rank == 0 ? save_each_time : NULL, "host.h5"));
    REQUIRE(emc2d_iterate(plan, 2) != EMC2D_OK && fact(plan, "iteration") == 6);
    REQUIRE(rank == 0 || strstr(emc2d_last_error(), "ranks 0 and 1 are out of step"));

    OK(emc2d_set_progress_callback(plan, destroy_on_rank_2, NULL));
    FAILS(emc2d_iterate(plan, 3), EMC2D_ERROR_CANCELLED, "rank 2: cancelled, because the plan was");
    if (rank != 2) emc2d_plan_destroy(plan);
}

int main(void) {
    emc2d_plan *plan = plan_with_frames();
    FAILS(emc2d_set_communicator(plan, 0), EMC2D_ERROR_STATE, "MPI has not been started");
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    FAILS(emc2d_set_communicator(plan, MPI_Comm_c2f(MPI_COMM_NULL)), EMC2D_ERROR_ARGUMENT, "handle");
    FAILS(emc2d_set_communicator(plan, 12345), EMC2D_ERROR_ARGUMENT, "12345 is not");

    a_callback_gives_the_bits_of_a_communicator();
    one_ranks_trouble_reaches_all();

    OK(emc2d_set_communicator(plan, MPI_Comm_c2f(MPI_COMM_WORLD)));
    MPI_Finalize();
    FAILS(emc2d_iterate(plan, 1), EMC2D_ERROR_STATE, "MPI has been finalised");
    emc2d_plan_destroy(plan);
    printf("rank %d is done\n", rank);
}
