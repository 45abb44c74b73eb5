#include "locfs/fs/scan.h"
#include "locfs/fs/read.h"

enum {
    /* A scan is this many files in a row, each at most MIN_WINDOW entries after the last. */
    MIN_STREAK = 4,
    /* In entries. It doubles with each further file. */
    MIN_WINDOW = 8,
    MAX_WINDOW = 512,
    /* The reader fetches this many entries itself. A store that met its READ would have to wait for the
     * reply. */
    MIN_LEAD = 4,
    /* A file that is in the page cache is read unseen, so one in this many is left out to show progress. */
    MARKER_INTERVAL = 64,
};

/* The next entry of a walk that enters each directory when it meets it. INDEX_ROOT after the last. */
static uint32_t step(const Index *index, uint32_t number)
{
    const IndexEntry *entry = index_get(index, number);

    if (entry->kind == INDEX_DIRECTORY && entry->n_children > 0)
        return entry->first_child;
    for (; number != INDEX_ROOT; number = index_get(index, number)->parent) {
        const IndexEntry *parent = index_get(index, index_get(index, number)->parent);

        if (number + 1 < parent->first_child + parent->n_children)
            return number + 1;
    }
    return INDEX_ROOT;
}

/* How many steps lead from one entry to another, or 0 if that is more than `limit`. */
static unsigned count_steps(const Index *index, uint32_t from, uint32_t to, unsigned limit)
{
    for (unsigned steps = 1; steps <= limit && (from = step(index, from)) != INDEX_ROOT; steps++) {
        if (from == to)
            return steps;
    }
    return 0;
}

/* The next entry within the window, or INDEX_ROOT, which ends the job. */
static uint32_t claim_next(Content *content, bool may_go_on)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    Scan *scan = &content->scan;
    uint32_t next = may_go_on && scan->streak >= MIN_STREAK && scan->lead < scan->window
                        ? step(content->index, scan->front)
                        : INDEX_ROOT;

    scan->is_running = next != INDEX_ROOT;
    if (scan->is_running) {
        scan->front = next;
        scan->lead++;
    }
    return next;
}

/* False if the files after it are not worth trying yet: its bytes are missing, or it has not been listed. */
static bool push(Content *content, uint32_t number)
{
    const IndexEntry *entry = index_get(content->index, number);

    if (number % MARKER_INTERVAL == 0 || !read_is_small_file(entry))
        return true;
    struct fuse_bufvec bytes = FUSE_BUFVEC_INIT(entry->size);

    bytes.buf[0].mem = read_small_file(content, number);
    /* This waits for any READ of the same pages, so no lock may be held. */
    return bytes.buf[0].mem != NULL &&
           fuse_lowlevel_notify_store(content->disk->session, inode_make(INODE_CONTENT, content->id, number),
                                      0, &bytes, FUSE_BUF_NO_SPLICE) == 0;
}

static void run(void *data)
{
    g_autoptr(Content) content = data;
    bool may_go_on = true;

    for (uint32_t number; (number = claim_next(content, may_go_on)) != INDEX_ROOT;)
        may_go_on = push(content, number);
}

void scan_note(const TreeNode *node)
{
    Content *content = node->content;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    Scan *scan = &content->scan;
    unsigned steps = count_steps(content->index, scan->reader, node->number, scan->lead + MIN_WINDOW);

    scan->reader = node->number;
    scan->streak = steps == 0 ? 1 : MIN(scan->streak + 1, MIN_STREAK);
    scan->window = scan->streak < MIN_STREAK ? MIN_WINDOW : MIN(2 * scan->window, MAX_WINDOW);
    scan->lead = steps == 0 ? 0 : scan->lead - MIN(steps, scan->lead);
    if (scan->lead == 0)
        scan->front = node->number;
    if (scan->streak < MIN_STREAK)
        return;
    for (uint32_t next; scan->lead < MIN_LEAD && (next = step(content->index, scan->front)) != INDEX_ROOT;
         scan->lead++)
        scan->front = next;
    if (!scan->is_running && scan->lead <= scan->window / 2) {
        scan->is_running = true;
        disk_submit(content->disk, PRIORITY_PREDICTED, run, NULL, content_ref(content));
    }
}
