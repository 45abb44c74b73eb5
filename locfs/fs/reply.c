#include "locfs/fs/reply.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    /* Below this, a copy is cheaper than the three splices. */
    SPLICE_MIN_BYTES = 64 << 10,
    PIPE_BYTES = 1 << 20,
    /* A range that starts and ends inside pages takes two more slots of a pipe. */
    PIPE_SLACK_BYTES = 2 * 4096,
};

typedef struct {
    char *bytes;
    size_t size;
    int pipe[2];
    bool pipe_failed;
} Scratch;

static void close_pipe(Scratch *scratch)
{
    fd_clear(&scratch->pipe[0]);
    fd_clear(&scratch->pipe[1]);
}

static void scratch_free(void *data)
{
    Scratch *scratch = data;

    close_pipe(scratch);
    g_free(scratch->bytes);
    g_free(scratch);
}

static Scratch *get_scratch(void)
{
    static GPrivate key = G_PRIVATE_INIT(scratch_free);
    Scratch *scratch = g_private_get(&key);

    if (scratch == NULL) {
        scratch = g_new(Scratch, 1);
        *scratch = (Scratch){.pipe = {-1, -1}};
        g_private_set(&key, scratch);
    }
    return scratch;
}

char *reply_get_buffer(size_t size)
{
    Scratch *scratch = get_scratch();

    if (size > scratch->size) {
        g_free(scratch->bytes);
        scratch->bytes = g_malloc(size);
        scratch->size = size;
    }
    return scratch->bytes;
}

static bool open_pipe(Scratch *scratch)
{
    if (scratch->pipe[0] < 0 && !scratch->pipe_failed)
        scratch->pipe_failed = pipe2(scratch->pipe, O_CLOEXEC | O_NONBLOCK) != 0 ||
                               fcntl(scratch->pipe[1], F_SETPIPE_SZ, PIPE_BYTES) < 0;
    return !scratch->pipe_failed;
}

/* The pages go through a pipe of our own, so that a failure to read them shows before libfuse replies. */
static bool reply_by_splice(fuse_req_t request, int fd, uint64_t offset, size_t size)
{
    Scratch *scratch = get_scratch();
    struct fuse_bufvec pages = FUSE_BUFVEC_INIT(size);
    off_t position = (off_t)offset;

    if (!open_pipe(scratch))
        return false;
    for (size_t left = size; left > 0;) {
        ssize_t n = splice(fd, &position, scratch->pipe[1], NULL, left, SPLICE_F_NONBLOCK);

        if (n <= 0) {
            close_pipe(scratch);
            return false;
        }
        left -= (size_t)n;
    }
    pages.buf[0].flags = FUSE_BUF_IS_FD;
    pages.buf[0].fd = scratch->pipe[0];
    if (fuse_reply_data(request, &pages, 0) != 0)
        close_pipe(scratch);
    return true;
}

bool reply_from_file(fuse_req_t request, int fd, uint64_t offset, size_t size, bool may_splice)
{
    if (may_splice && size >= SPLICE_MIN_BYTES && size <= PIPE_BYTES - PIPE_SLACK_BYTES &&
        reply_by_splice(request, fd, offset, size))
        return true;
    char *buffer = reply_get_buffer(size);

    if (!fd_read_at(fd, buffer, size, offset))
        return false;
    fuse_reply_buf(request, buffer, size);
    return true;
}
