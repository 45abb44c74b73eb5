#include "nmd/logs/output.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <isa-l/igzip_lib.h>

enum {
    BUFFER_SIZE = 64 * 1024
};

typedef struct {
    struct isal_zstream stream;
    uint8_t tables[ISAL_DEF_LVL2_DEFAULT];
    uint8_t packed[BUFFER_SIZE];
} Deflater;

struct NmLogOutput {
    NmLogSink write;
    void *sink;
    GError *error;
    int64_t position;
    NmLogRegion region;
    bool compressing;
    Deflater *deflater;
    uint8_t buffer[BUFFER_SIZE];
};

NmLogOutput *nm_log_output_new(NmLogSink write, void *sink)
{
    NmLogOutput *output = g_new0(NmLogOutput, 1);

    output->write = write;
    output->sink = sink;
    return output;
}

void nm_log_output_free(NmLogOutput *output)
{
    g_clear_error(&output->error);
    g_free(output->deflater);
    g_free(output);
}

bool nm_log_output_check(const NmLogOutput *output, GError **error)
{
    if (output->error != NULL)
        g_propagate_error(error, g_error_copy(output->error));
    return output->error == NULL;
}

static void emit(NmLogOutput *output, const void *data, size_t size)
{
    if (output->error == NULL && output->write(output->sink, data, size, &output->error))
        output->position += (int64_t)size;
}

static void compress_piece(NmLogOutput *output, const void *data, size_t size, bool last)
{
    Deflater *deflater = output->deflater;
    struct isal_zstream *stream = &deflater->stream;

    stream->next_in = (uint8_t *)data;
    stream->avail_in = size;
    stream->end_of_stream = last;
    while (output->error == NULL &&
           (last ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0)) {
        stream->next_out = deflater->packed;
        stream->avail_out = sizeof deflater->packed;
        if (isal_deflate(stream) != COMP_OK)
            error_format(&output->error, NODE_ERROR_FAILED, "compression failed");
        emit(output, deflater->packed, sizeof deflater->packed - stream->avail_out);
    }
}

void nm_log_output_begin_region(NmLogOutput *output, bool compress)
{
    output->region = (NmLogRegion){.offset = output->position};
    output->compressing = compress;
    if (!compress)
        return;
    if (output->deflater == NULL)
        output->deflater = g_new0(Deflater, 1);

    struct isal_zstream *stream = &output->deflater->stream;
    isal_deflate_init(stream);
    stream->gzip_flag = IGZIP_ZLIB;
    stream->level = 2;
    stream->level_buf = output->deflater->tables;
    stream->level_buf_size = sizeof output->deflater->tables;
}

NmLogRegion nm_log_output_end_region(NmLogOutput *output)
{
    if (output->compressing)
        compress_piece(output, output->buffer, 0, true);
    output->compressing = false;
    output->region.stored_size = output->position - output->region.offset;
    return output->region;
}

void nm_log_output_write(NmLogOutput *output, const void *data, size_t size)
{
    output->region.raw_size += (int64_t)size;
    if (output->compressing)
        compress_piece(output, data, size, false);
    else
        emit(output, data, size);
}

void nm_log_output_copy(NmLogOutput *output, int fd, int64_t offset, int64_t size)
{
    for (int64_t done = 0; done < size && output->error == NULL; done += BUFFER_SIZE) {
        size_t count = MIN(size - done, BUFFER_SIZE);

        if (fd_read_at(fd, output->buffer, count, offset + done))
            nm_log_output_write(output, output->buffer, count);
        else if (errno == ENODATA)
            error_format(&output->error, NODE_ERROR_CHANGED, "it was truncated during the upload");
        else
            error_format_errno(&output->error, "cannot read it");
    }
}
