#include "common/pool.h"

enum {
    IDLE_THREAD_MS = 2000,
    STALL_POLL_MS = POOL_STALL_MS / 4,
};

typedef struct {
    char *name;
    unsigned width;
    GQueue waiting; /* by priority, then by age */
    GQueue running; /* oldest first */
} Lane;

typedef struct {
    GList link;
    Lane *lane;
    int priority;
    int64_t started_us;
    PoolFunc work, done;
    void *data;
} Job;

struct Pool {
    GMutex lock;
    GCond has_work, thread_ended;
    GHashTable *lanes; /* name -> Lane, while it has a job */
    unsigned max_threads, n_threads, n_idle, n_waiting;
    bool closing;
};

static void lane_free(void *data)
{
    Lane *lane = data;

    g_free(lane->name);
    g_free(lane);
}

static bool lane_has_room(const Lane *lane, int64_t now_us)
{
    unsigned n_active = 0;

    for (const GList *link = lane->running.tail; link != NULL; link = link->prev) {
        const Job *job = link->data;

        if (now_us - job->started_us >= POOL_STALL_MS * G_TIME_SPAN_MILLISECOND)
            break;
        n_active++;
    }
    return n_active < lane->width && lane->running.length < lane->width * POOL_STALL_FACTOR;
}

static Job *find_runnable(Pool *pool, int64_t now_us)
{
    GHashTableIter lanes;
    void *value;
    Job *best = NULL;

    g_hash_table_iter_init(&lanes, pool->lanes);
    while (g_hash_table_iter_next(&lanes, NULL, &value)) {
        Lane *lane = value;
        Job *job = g_queue_peek_head(&lane->waiting);

        if (job != NULL && (best == NULL || job->priority < best->priority) && lane_has_room(lane, now_us))
            best = job;
    }
    return best;
}

static void *run_thread(void *data);

/* While jobs wait, one thread is kept free: it takes the next job, or watches for a lane to stall. */
static void keep_thread_free(Pool *pool, bool wake)
{
    if (pool->n_waiting == 0)
        return;
    if (pool->n_idle > 0) {
        if (wake)
            g_cond_signal(&pool->has_work);
    } else if (pool->n_threads < pool->max_threads) {
        GThread *thread = g_thread_try_new("pool", run_thread, pool, NULL);

        if (thread == NULL && pool->n_threads == 0)
            g_error("cannot start a thread");
        if (thread == NULL)
            return;
        g_thread_unref(thread);
        pool->n_threads++;
        pool->n_idle++;
    }
}

static gboolean report_done(void *data)
{
    g_autofree Job *job = data;

    job->done(job->data);
    return G_SOURCE_REMOVE;
}

static void run_job(Pool *pool, Job *job, int64_t now_us)
{
    Lane *lane = job->lane;

    g_queue_unlink(&lane->waiting, &job->link);
    g_queue_push_tail_link(&lane->running, &job->link);
    job->started_us = now_us;
    pool->n_waiting--;
    pool->n_idle--;
    keep_thread_free(pool, find_runnable(pool, now_us) != NULL);
    g_mutex_unlock(&pool->lock);

    job->work(job->data);

    g_mutex_lock(&pool->lock);
    pool->n_idle++;
    g_queue_unlink(&lane->running, &job->link);
    if (lane->running.length == 0 && lane->waiting.length == 0)
        g_hash_table_remove(pool->lanes, lane->name);
    if (job->done == NULL)
        g_free(job);
    else
        g_idle_add_full(G_PRIORITY_DEFAULT, report_done, job, NULL);
}

static void *run_thread(void *data)
{
    Pool *pool = data;
    int64_t busy_us = g_get_monotonic_time();

    g_mutex_lock(&pool->lock);
    for (;;) {
        int64_t now_us = g_get_monotonic_time();
        Job *job = find_runnable(pool, now_us);
        bool is_watcher = pool->n_waiting > 0 && pool->n_idle == 1;

        if (job != NULL) {
            run_job(pool, job, now_us);
            busy_us = g_get_monotonic_time();
        } else if (!is_watcher &&
                   (pool->closing || now_us - busy_us >= IDLE_THREAD_MS * G_TIME_SPAN_MILLISECOND)) {
            break;
        } else {
            g_cond_wait_until(&pool->has_work, &pool->lock, now_us + STALL_POLL_MS * G_TIME_SPAN_MILLISECOND);
        }
    }
    pool->n_idle--;
    pool->n_threads--;
    g_cond_signal(&pool->thread_ended);
    g_mutex_unlock(&pool->lock);
    return NULL;
}

Pool *pool_new(unsigned max_threads)
{
    Pool *pool = g_new0(Pool, 1);

    g_mutex_init(&pool->lock);
    g_cond_init(&pool->has_work);
    g_cond_init(&pool->thread_ended);
    pool->lanes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, lane_free);
    pool->max_threads = max_threads;
    return pool;
}

void pool_free(Pool *pool)
{
    g_mutex_lock(&pool->lock);
    pool->closing = true;
    g_cond_broadcast(&pool->has_work);
    while (pool->n_threads > 0)
        g_cond_wait(&pool->thread_ended, &pool->lock);
    g_mutex_unlock(&pool->lock);
    g_hash_table_unref(pool->lanes);
    g_cond_clear(&pool->has_work);
    g_cond_clear(&pool->thread_ended);
    g_mutex_clear(&pool->lock);
    g_free(pool);
}

void pool_submit(Pool *pool, const char *lane_name, unsigned width, int priority, PoolFunc work,
                 PoolFunc done, void *data)
{
    Job *job = g_new(Job, 1);

    g_mutex_lock(&pool->lock);
    Lane *lane = g_hash_table_lookup(pool->lanes, lane_name);

    if (lane == NULL) {
        lane = g_new0(Lane, 1);
        lane->name = g_strdup(lane_name);
        g_hash_table_insert(pool->lanes, lane->name, lane);
    }
    lane->width = width;
    *job =
        (Job){.link.data = job, .lane = lane, .priority = priority, .work = work, .done = done, .data = data};

    GList *before = lane->waiting.tail;

    while (before != NULL && ((Job *)before->data)->priority > priority)
        before = before->prev;
    g_queue_insert_after_link(&lane->waiting, before, &job->link);
    pool->n_waiting++;
    keep_thread_free(pool, lane_has_room(lane, g_get_monotonic_time()));
    g_mutex_unlock(&pool->lock);
}
