// emc2d_cancel from another thread, a signal handler and the callbacks.
#include <pthread.h>
#include <signal.h>

#include "support.h"

static Data data;
static emc2d_plan *running;

static void *cancel(void *plan) {
    OK(emc2d_cancel(plan));
    return NULL;
}

static void from_another_thread(emc2d_plan *plan) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, cancel, plan) == 0 && pthread_join(thread, NULL) == 0);
}

static void on_signal(int number) { (void)number, emc2d_cancel(running); }

static void from_a_signal_handler(emc2d_plan *plan) {
    running = plan;
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

typedef void Way(emc2d_plan *plan);

static void cancel_while_working(emc2d_plan *plan, void *way) {
    int64_t value;
    REFUSED(emc2d_get_int(plan, "iteration", &value), BUSY, "busy");
    (*(Way **)way)(plan);
}

static void a_cancel_drops_the_iteration_under_way(Way *way) {
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_iterate(plan, 2));
    int64_t done = 2;
    OK(emc2d_set_poll_callback(plan, cancel_while_working, &way));
    // The workers may finish so small an iteration before the cancel comes, but not every time.
    for (int64_t before = -1; done != before && done < 1000; done = integer(plan, "iteration")) {
        before = done;
        REFUSED(emc2d_iterate(plan, 1000000000), CANCELLED, "cancelled");
        CHECK(integer(plan, "iteration") <= before + 1);
    }
    CHECK(done < 1000);
    OK(emc2d_set_poll_callback(plan, NULL, NULL));
    OK(emc2d_iterate(plan, 2));
    CHECK(matches_plain_run(plan, &data, done + 2));
    emc2d_plan_destroy(plan);
}

static int cancel_and_then_look(emc2d_plan *plan, int64_t iteration, void *context) {
    int32_t classes[FRAMES];
    (void)context;
    if (iteration < 3) return 0;
    from_another_thread(plan);
    OK(emc2d_get_assignments(plan, classes, NULL, NULL, FRAMES));
    return 0;
}

static void a_callback_may_finish_its_own_calls(void) {
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, cancel_and_then_look, NULL));
    REFUSED(emc2d_iterate(plan, 100), CANCELLED, "after iteration 3");
    CHECK(matches_plain_run(plan, &data, 3));
    emc2d_plan_destroy(plan);
}

static void a_cancel_between_calls_does_nothing(void) {
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_cancel(plan));
    OK(emc2d_iterate(plan, 2));
    OK(emc2d_cancel(plan));
    CHECK(matches_plain_run(plan, &data, 2));
    REFUSED(emc2d_cancel(NULL), ARGUMENT, "plan is NULL");
    emc2d_plan_destroy(plan);
}

int main(void) {
    make_data(&data);
    a_cancel_drops_the_iteration_under_way(from_another_thread);
    a_cancel_drops_the_iteration_under_way(from_a_signal_handler);
    a_callback_may_finish_its_own_calls();
    a_cancel_between_calls_does_nothing();
    return verdict();
}
