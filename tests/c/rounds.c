// 200 rounds of create, iterate and destroy leave no more behind than the first few.
// It runs under valgrind, which counts the bytes.
#include <dirent.h>
#include <valgrind/memcheck.h>

#include "support.h"

static Data data;

static unsigned long bytes_in_use(void) {
    unsigned long lost = 0, possibly_lost = 0, reachable = 0, suppressed = 0;
    VALGRIND_DO_QUICK_LEAK_CHECK;
    VALGRIND_COUNT_LEAKS(lost, possibly_lost, reachable, suppressed);
    return lost + possibly_lost + reachable + suppressed;
}

static int entries_of(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void one_round(int round) {
    enum { FEW = 6 };
    emc2d_plan *plan = plan_with_detector(&data);
    OK(emc2d_set_text(plan, "engine", round % 2 ? "direct" : "harmonic"));
    OK(emc2d_set_frames_dense(plan, FEW, EMC2D_U8, data.dense, FEW * PIXELS));
    OK(emc2d_iterate(plan, 1));
    REFUSED(emc2d_iterate(plan, -1), ARGUMENT, "negative");
    emc2d_plan_destroy(plan);
}

int main(void) {
    CHECK(RUNNING_ON_VALGRIND);
    make_data(&data);
    int round = 0, threads = entries_of("/proc/self/task"), files = entries_of("/proc/self/fd");
    while (round < 20) one_round(round++);
    unsigned long early = bytes_in_use();
    while (round < 200) one_round(round++);
    // The work queues of ended threads are freed a few at a time. A lost block of any size is an error.
    enum { QUEUES_NOT_YET_FREED = 16384 };
    CHECK(early > 0 && bytes_in_use() <= early + QUEUES_NOT_YET_FREED);
    CHECK(entries_of("/proc/self/task") == threads && entries_of("/proc/self/fd") == files);
    return verdict();
}
