// Plans among the host's threads and processes.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static Data data;

typedef void *Job(void *plan);

// Runs a job on a second thread while the first is inside emc2d_iterate.
static int run_job(emc2d_plan *plan, int64_t iteration, void *job) {
    pthread_t thread;
    (void)iteration;
    CHECK(pthread_create(&thread, NULL, *(Job **)job, plan) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    return 0;
}

static void *intrude(void *plan) {
    int64_t value = -1;
    CHECK(strcmp(emc2d_last_error(), "") == 0);
    REFUSED(emc2d_get_int(plan, "iteration", &value), BUSY, "another thread");
    REFUSED(emc2d_iterate(plan, 1), BUSY, "another thread");
    CHECK(value == -1);
    return NULL;
}

static void a_second_thread_is_refused_and_has_its_own_message(void) {
    Job *job = intrude;
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, run_job, &job));
    REFUSED(emc2d_iterate(plan, -1), ARGUMENT, "negative");
    const char *message = emc2d_last_error();
    OK(emc2d_iterate(plan, 2));
    CHECK(strstr(message, "negative") && matches_plain_run(plan, &data, 2));
    emc2d_plan_destroy(plan);
}

static void *destroy(void *plan) {
    emc2d_plan_destroy(plan);
    return NULL;
}

static void a_second_thread_may_destroy_a_running_plan(void) {
    Job *job = destroy;
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, run_job, &job));
    REFUSED(emc2d_iterate(plan, 10), CANCELLED, "destroyed");
}

static void *iterate_five_times(void *plan) {
    OK(emc2d_iterate(plan, 5));
    return NULL;
}

static void plans_on_different_threads_are_independent(void) {
    enum { PLANS = 4 };
    emc2d_plan *plans[PLANS];
    pthread_t threads[PLANS];
    for (int k = 0; k < PLANS; k++) plans[k] = plan_with_frames(&data);
    for (int k = 0; k < PLANS; k++)
        CHECK(pthread_create(&threads[k], NULL, iterate_five_times, plans[k]) == 0);
    for (int k = 0; k < PLANS; k++) {
        CHECK(pthread_join(threads[k], NULL) == 0 && matches_plain_run(plans[k], &data, 5));
        emc2d_plan_destroy(plans[k]);
    }
}

// A child inherits the plan but none of its workers, and must not wait for them.
static void a_forked_child_is_refused_and_can_make_its_own_plan(void) {
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_iterate(plan, 1));
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        REFUSED(emc2d_iterate(plan, 1), STATE, "fork");
        CHECK(matches_plain_run(plan, &data, 1));
        emc2d_plan_destroy(plan);
        _exit(verdict());
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    OK(emc2d_iterate(plan, 1));
    CHECK(matches_plain_run(plan, &data, 2));
    emc2d_plan_destroy(plan);
}

#ifndef WITHOUT_HDF5
static void *save_until_cancelled(void *plan) {
    REFUSED(emc2d_iterate(plan, 1000000000), CANCELLED, "cancelled");
    return NULL;
}

static volatile bool has_saved_enough;

static int save(emc2d_plan *plan, int64_t iteration, void *path) {
    (void)iteration;
    OK(emc2d_save(plan, path));
    return has_saved_enough;
}

// The other thread spends most of its time inside HDF5.
static void a_child_forked_during_a_save_can_load(void) {
    char path[] = "threads_m\374ller.h5";
#ifdef __APPLE__
    path[9] = 'u';  // its file names must be UTF-8
#endif
    pthread_t thread;
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, save, path));
    OK(emc2d_iterate(plan, 1));
    CHECK(pthread_create(&thread, NULL, save_until_cancelled, plan) == 0);
    for (int round = 0, status = 0; round < 30 && status == 0; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            OK(emc2d_load(path, &plan));
            _exit(verdict());
        }
        CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    }
    has_saved_enough = true;
    CHECK(pthread_join(thread, NULL) == 0);
    emc2d_plan_destroy(plan);
}
#endif

int main(void) {
    make_data(&data);
    a_forked_child_is_refused_and_can_make_its_own_plan();
#ifndef WITHOUT_HDF5
    a_child_forked_during_a_save_can_load();
#endif
    a_second_thread_is_refused_and_has_its_own_message();
    a_second_thread_may_destroy_a_running_plan();
    plans_on_different_threads_are_independent();
    return verdict();
}
