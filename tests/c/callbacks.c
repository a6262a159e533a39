// What a callback may do: read, cancel and destroy, but not change the plan.
#include <stdlib.h>
#include <string.h>

#include "support.h"

static Data data;

static int read_and_count(emc2d_plan *plan, int64_t iteration, void *calls) {
    int32_t classes[FRAMES];
    CHECK(iteration == ++*(int *)calls && iteration == integer(plan, "iteration"));
    OK(emc2d_get_assignments(plan, classes, NULL, NULL, FRAMES));
    REFUSED(emc2d_set_int(plan, "seed", 5), BUSY, "only getters");
    REFUSED(set_sparse(plan, &data), BUSY, "only getters");
    REFUSED(emc2d_iterate(plan, 1), BUSY, "only getters");
    REFUSED(emc2d_set_progress_callback(plan, NULL, NULL), BUSY, "only getters");
    return 0;
}

static void progress_may_read_but_not_write(void) {
    int calls = 0;
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, read_and_count, &calls));
    OK(emc2d_iterate(plan, 2));
    OK(emc2d_converge(plan, 1));
    OK(emc2d_set_progress_callback(plan, NULL, NULL));
    OK(emc2d_iterate(plan, 1));
    CHECK(calls == 3 && matches_plain_run(plan, &data, 4));
    emc2d_plan_destroy(plan);
}

static int cancel_when_even(emc2d_plan *plan, int64_t iteration, void *context) {
    (void)plan, (void)context;
    return iteration % 2 == 0;
}

static void a_cancelled_run_goes_on_where_it_stopped(void) {
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, cancel_when_even, NULL));
    REFUSED(emc2d_converge(plan, 100), CANCELLED, "after iteration 2");
    REFUSED(emc2d_iterate(plan, 100), CANCELLED, "after iteration 4");
    OK(emc2d_iterate(plan, 1));
    CHECK(matches_plain_run(plan, &data, 5));
    emc2d_plan_destroy(plan);
}

static int destroy_the_plan(emc2d_plan *plan, int64_t iteration, void *calls) {
    ++*(int *)calls;
    emc2d_plan_destroy(plan);
    REFUSED(emc2d_get_int(plan, "iteration", &iteration), STATE, "destroyed");
    return 0;
}

static void progress_may_destroy(void) {
    int calls = 0;
    emc2d_plan *plan = plan_with_frames(&data);
    OK(emc2d_set_progress_callback(plan, destroy_the_plan, &calls));
    REFUSED(emc2d_iterate(plan, 10), CANCELLED, "destroyed");
    CHECK(calls == 1);
}

typedef struct {
    emc2d_plan *plan;
    bool destroys;
    int calls;
} Listener;

static void listen(const char *message, void *context) {
    Listener *listener = context;
    listener->calls++;
    CHECK(strstr(message, "frame") && integer(listener->plan, "n_frames") == FRAMES);
    REFUSED(emc2d_set_int(listener->plan, "seed", 5), BUSY, "only getters");
    if (listener->destroys) emc2d_plan_destroy(listener->plan);
}

static void a_warning_reaches_the_log_once(bool destroys) {
    static uint8_t with_empty_frame[FRAMES][PIXELS];
    memcpy(with_empty_frame[1], data.dense[1], sizeof data.dense - PIXELS);
    Listener listener = {plan_with_detector(&data), destroys, 0};
    OK(emc2d_set_frames_dense(listener.plan, FRAMES, EMC2D_U8, with_empty_frame, FRAMES * PIXELS));
    OK(emc2d_set_log_callback(listener.plan, listen, &listener));
    CHECK(emc2d_iterate(listener.plan, 3) == (destroys ? EMC2D_ERROR_CANCELLED : EMC2D_OK));
    CHECK(listener.calls == 1);
    if (!destroys) emc2d_plan_destroy(listener.plan);
}

int main(void) {
    make_data(&data);
    progress_may_read_but_not_write();
    a_cancelled_run_goes_on_where_it_stopped();
    progress_may_destroy();
    a_warning_reaches_the_log_once(false);
    a_warning_reaches_the_log_once(true);
    return verdict();
}
