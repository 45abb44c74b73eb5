#include "common/cancel.h"
#include "common/pool.h"
#include "tests/unit/unit.h"

typedef struct {
    Cancel *gate;
    GAsyncQueue *started;
    int name;
} Task;

static void run_task(void *data)
{
    Task *task = data;

    g_async_queue_push(task->started, task);
    if (task->gate != NULL)
        cancel_wait(task->gate, -1, 0, -1, NULL);
}

static int await_start(GAsyncQueue *started)
{
    const Task *task = g_async_queue_timeout_pop(started, 60 * G_TIME_SPAN_SECOND);

    return task == NULL ? -1 : task->name;
}

static void waiting_jobs_run_by_priority_and_then_by_age(void **)
{
    g_autoptr(GAsyncQueue) started = g_async_queue_new();
    g_autoptr(Cancel) gate = cancel_new();
    Task tasks[] = {{gate, started, 0}, {NULL, started, 1}, {NULL, started, 2}, {NULL, started, 3}};
    Pool *pool = pool_new(1);

    pool_submit(pool, "lane", 1, 0, run_task, NULL, &tasks[0]);
    assert_int_equal(await_start(started), 0);
    pool_submit(pool, "lane", 1, 2, run_task, NULL, &tasks[1]);
    pool_submit(pool, "lane", 1, 1, run_task, NULL, &tasks[2]);
    pool_submit(pool, "lane", 1, 1, run_task, NULL, &tasks[3]);

    cancel_trigger(gate);

    assert_int_equal(await_start(started), 2);
    assert_int_equal(await_start(started), 3);
    assert_int_equal(await_start(started), 1);
    pool_free(pool);
}

static void job_that_hangs_does_not_block_its_lane(void **)
{
    g_autoptr(GAsyncQueue) started = g_async_queue_new();
    g_autoptr(Cancel) gate = cancel_new();
    Task hung = {gate, started, 0}, next = {NULL, started, 1};
    Pool *pool = pool_new(4);

    pool_submit(pool, "lane", 1, 0, run_task, NULL, &hung);
    assert_int_equal(await_start(started), 0);

    pool_submit(pool, "lane", 1, 0, run_task, NULL, &next);

    assert_int_equal(await_start(started), 1);
    cancel_trigger(gate);
    pool_free(pool);
}

static void note_thread(void *data)
{
    GThread **threads = data;

    threads[threads[0] != NULL] = g_thread_self();
}

static void done_runs_on_the_main_loop(void **)
{
    GThread *threads[2] = {NULL, NULL};
    Pool *pool = pool_new(1);

    pool_submit(pool, "lane", 1, 0, note_thread, note_thread, (void *)threads);
    while (threads[1] == NULL)
        g_main_context_iteration(NULL, true);

    assert_ptr_not_equal(threads[0], g_thread_self());
    assert_ptr_equal(threads[1], g_thread_self());
    pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_jobs_run_by_priority_and_then_by_age),
        cmocka_unit_test(job_that_hangs_does_not_block_its_lane),
        cmocka_unit_test(done_runs_on_the_main_loop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
