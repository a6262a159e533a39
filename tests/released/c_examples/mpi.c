// Each rank makes its own frames of two kinds of particle, and all sort them together.
// Run it with: mpirun -n 3 ./mpi
#include <emc2d.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

// A call that is not collective can fail on one rank alone, so this ends them all.
#define CHECK(call) \
    if ((call) != EMC2D_OK) fprintf(stderr, "%s\n", emc2d_last_error()), MPI_Abort(MPI_COMM_WORLD, 1)

enum { SIDE = 32, PIXELS = SIDE * SIDE, FRAMES = 400, CLASSES = 2, ROTATIONS = 36 };
static double x[PIXELS], y[PIXELS];
static uint8_t counts[FRAMES][PIXELS];
static int32_t class_of[FRAMES];

static double uniform(void) { return rand() / (RAND_MAX + 1.0); }

int main(int argc, char **argv) {
    int rank, n_ranks, provided;
    // emc2d has threads of its own, but uses MPI only on the thread that calls it.
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);

    int first = FRAMES * rank / n_ranks, n_own = FRAMES * (rank + 1) / n_ranks - first;
    srand(1 + rank);
    for (int i = 0; i < PIXELS; i++) x[i] = i / SIDE - 15.5, y[i] = i % SIDE - 15.5;
    for (int d = 0; d < n_own; d++) {  // even frames have two lobes, odd frames three
        double lobes = 2 + (first + d) % 2, angle = 6.283 * uniform();
        for (int i = 0; i < PIXELS; i++)
            counts[d][i] = uniform() < 0.1 * (1 + cos(lobes * (atan2(y[i], x[i]) + angle)));
    }

    emc2d_plan *plan;
    CHECK(emc2d_plan_create(CLASSES, ROTATIONS, &plan));
    CHECK(emc2d_set_communicator(plan, MPI_Comm_c2f(MPI_COMM_WORLD)));  // collective
    CHECK(emc2d_set_detector(plan, PIXELS, x, y, NULL, NULL));
    CHECK(emc2d_set_frames_dense(plan, n_own, EMC2D_U8, counts, n_own * PIXELS));
    CHECK(emc2d_converge(plan, 100));  // collective
    CHECK(emc2d_get_assignments(plan, class_of, NULL, NULL, n_own));
    emc2d_plan_destroy(plan);

    int agree = 0;
    for (int d = 0; d < n_own; d++) agree += class_of[d] == (first + d) % 2;
    MPI_Allreduce(MPI_IN_PLACE, &agree, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    int right = agree > FRAMES / 2 ? agree : FRAMES - agree;  // the classes come in any order
    if (rank == 0) printf("%d of %d frames are in the right class\n", right, FRAMES);
    MPI_Finalize();
    return right < 0.95 * FRAMES;
}
