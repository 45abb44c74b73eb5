#include "locfs/content/shed.h"
#include "common/fd.h"
#include "locfs/content/contents.h"
#include <fcntl.h>

enum {
    BATCH_BYTES = 16 << 20,
    /* The kernel's reads grow to this only for a reader that streams. Without root they grow no further. */
    MIN_READ_BYTES = 128 << 10,
    /* The kernel has several reads of a stream under way, which can be answered in any order. */
    MAX_GAP_BYTES = 4 << 20,
};

typedef struct {
    Content *content;
    ByteRange range;
} Batch;

static void shed(void *data)
{
    g_autofree Batch *batch = data;
    g_autoptr(Content) content = batch->content;
    g_autoptr(GError) error = NULL;
    auto_fd int fd = blob_open(content->disk, content->id, BLOB_MAIN, O_RDONLY, NULL);
    off_t offset = (off_t)batch->range.offset, size = (off_t)batch->range.size;

    if (fd < 0)
        return;
    if (sync_file_range(fd, offset, size, SYNC_FILE_RANGE_WRITE_AND_WAIT) == 0) {
        posix_fadvise(fd, offset, size, POSIX_FADV_DONTNEED);
        return;
    }
    /* The kernel reports a failed write once, so the sync that follows would succeed. */
    blob_fail(content->disk, "write", &error);
    contents_report_breakage(content, error);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    content_forget_unsynced(content);
}

void shed_note(Content *content, ByteRange range)
{
    /* A blob without parts is yet to be read for its checksums. */
    if (range.size < MIN_READ_BYTES || content->layout->n_parts == 0)
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    ByteRange *stream = &content->streamed;
    uint64_t end = stream->offset + stream->size;

    if (range.offset + MAX_GAP_BYTES < end || range.offset > end + MAX_GAP_BYTES)
        *stream = (ByteRange){range.offset, 0};
    if (range.offset + range.size > stream->offset + stream->size)
        stream->size = range.offset + range.size - stream->offset;
    if (stream->size < BATCH_BYTES + MAX_GAP_BYTES)
        return;
    Batch *batch = g_new(Batch, 1);
    g_autofree char *lane = g_strconcat("shed ", content->disk->path, NULL);

    *batch = (Batch){content_ref(content), {stream->offset, BATCH_BYTES}};
    *stream = (ByteRange){stream->offset + BATCH_BYTES, stream->size - BATCH_BYTES};
    pool_submit(content->worker->pool, lane, 1, PRIORITY_BACKGROUND, shed, NULL, batch);
}
