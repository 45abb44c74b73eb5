#include "locfs/archive/decompressor.h"
#include "common/error.h"
#include "locfs/archive/reader.h"
#include <archive.h>
#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    INPUT_SIZE = 512 << 10,
    PIECE_SIZE = 1 << 20,
    N_PIECES = 6,
};

struct Decompressor {
    pthread_t thread;
    uint8_t *pieces;
    size_t sizes[N_PIECES];

    GMutex lock;
    GCond changed;
    /* Piece n is in slot n % N_PIECES. The reader has given back those before n_released. */
    uint64_t n_filled, n_taken, n_released;
    bool ended, abandoned;
    GError *error; /* the thread's until it has ended */

    /* The thread's alone. */
    int in_fd;
    uint8_t *input, *next_in;
    size_t avail_in, piece_size;
    bool input_ended;
    uint64_t total_bytes, max_bytes;
};

/* Reads until `wanted` bytes are at next_in, or the input ends. */
static bool fill_input(Decompressor *self, size_t wanted)
{
    if (self->avail_in >= wanted)
        return true;
    self->next_in = memmove(self->input, self->next_in, self->avail_in);
    while (self->avail_in < wanted && !self->input_ended) {
        ssize_t size =
            TEMP_FAILURE_RETRY(read(self->in_fd, self->input + self->avail_in, INPUT_SIZE - self->avail_in));
        if (size < 0)
            return error_set_errno(&self->error, "cannot read the archive");
        self->avail_in += (size_t)size;
        self->input_ended = size == 0;
    }
    return true;
}

static uint8_t *get_output(const Decompressor *self)
{
    return self->pieces + self->n_filled % N_PIECES * PIECE_SIZE + self->piece_size;
}

/* Hands the current piece over, and waits for room for the next. */
static bool publish(Decompressor *self)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

    self->sizes[self->n_filled++ % N_PIECES] = self->piece_size;
    self->piece_size = 0;
    g_cond_signal(&self->changed);
    while (self->n_filled - self->n_released == N_PIECES && !self->abandoned)
        g_cond_wait(&self->changed, &self->lock);
    return !self->abandoned;
}

static bool commit_output(Decompressor *self, size_t size)
{
    if (!archive_count_bytes(&self->total_bytes, size, self->max_bytes, &self->error))
        return false;
    self->piece_size += size;
    return self->piece_size < PIECE_SIZE || publish(self);
}

static bool at_gzip_member(const Decompressor *self)
{
    return self->avail_in >= 2 && self->next_in[0] == 0x1f && self->next_in[1] == 0x8b;
}

static bool lend_input(Decompressor *self, struct inflate_state *state)
{
    if (!fill_input(self, 1))
        return false;
    state->next_in = self->next_in;
    state->avail_in = (uint32_t)self->avail_in;
    return true;
}

static void reclaim_input(Decompressor *self, const struct inflate_state *state)
{
    self->next_in = state->next_in;
    self->avail_in = state->avail_in;
}

static bool read_gzip_header(Decompressor *self, struct inflate_state *state)
{
    struct isal_gzip_header header;

    /* ISA-L cannot resume every part of a header, so give it more than any real one has. */
    if (!fill_input(self, 128 << 10) || !lend_input(self, state))
        return false;
    isal_gzip_header_init(&header);
    int status = isal_read_gzip_header(state, &header);
    reclaim_input(self, state);
    if (status != ISAL_DECOMP_OK)
        return error_set(&self->error, NODE_ERROR_CORRUPT, "the gzip header is %s",
                         status == ISAL_END_INPUT ? "truncated" : "damaged");
    return true;
}

static bool inflate_gzip_member(Decompressor *self, struct inflate_state *state)
{
    isal_inflate_init(state);
    state->crc_flag = ISAL_GZIP_NO_HDR_VER;
    if (!read_gzip_header(self, state))
        return false;
    while (state->block_state != ISAL_BLOCK_FINISH) {
        if (!lend_input(self, state))
            return false;
        size_t room = PIECE_SIZE - self->piece_size;
        bool starved = state->avail_in == 0;
        state->next_out = get_output(self);
        state->avail_out = (uint32_t)room;
        int status = isal_inflate(state);
        reclaim_input(self, state);
        if (status == ISAL_INCORRECT_CHECKSUM)
            return error_set(&self->error, NODE_ERROR_CORRUPT,
                             "the gzip stream's CRC does not match its data");
        if (status != ISAL_DECOMP_OK)
            return error_set(&self->error, NODE_ERROR_CORRUPT, "the gzip stream is damaged");
        if (starved && state->avail_out == room && state->block_state != ISAL_BLOCK_FINISH)
            return error_set(&self->error, NODE_ERROR_CORRUPT, "the gzip stream is truncated");
        if (!commit_output(self, room - state->avail_out))
            return false;
    }
    return true;
}

static bool inflate_gzip(Decompressor *self)
{
    g_autofree struct inflate_state *state = g_new(struct inflate_state, 1);

    while (at_gzip_member(self))
        if (!inflate_gzip_member(self, state) || !fill_input(self, 2))
            return false;
    return true;
}

static la_ssize_t give_input(struct archive *, void *data, const void **bytes)
{
    Decompressor *self = data;

    if (self->error != NULL || !fill_input(self, 1))
        return ARCHIVE_FATAL;
    la_ssize_t size = (la_ssize_t)self->avail_in;
    *bytes = self->next_in;
    self->avail_in = 0;
    return size;
}

static bool run_filters(Decompressor *self, struct archive *archive)
{
    struct archive_entry *entry = NULL;
    la_ssize_t size = ARCHIVE_FATAL;

    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_raw(archive);
    if (archive_read_open(archive, self, NULL, give_input, NULL) == ARCHIVE_OK &&
        archive_read_next_header(archive, &entry) == ARCHIVE_OK)
        while ((size = archive_read_data(archive, get_output(self), PIECE_SIZE - self->piece_size)) > 0)
            if (!commit_output(self, (size_t)size))
                return false;
    if (size < 0 && self->error == NULL) {
        const char *cause = archive_error_string(archive);
        error_format(&self->error, NODE_ERROR_CORRUPT, "cannot decompress the archive: %s",
                     cause != NULL ? cause : "it is truncated");
    }
    return size == 0;
}

static bool decompress(Decompressor *self)
{
    bool done = false;

    if (!fill_input(self, 2))
        return false;
    if (self->avail_in == 0)
        return error_set(&self->error, NODE_ERROR_CORRUPT, "the archive is an empty file");
    if (at_gzip_member(self)) {
        done = inflate_gzip(self);
    } else {
        struct archive *archive = archive_read_new();
        done = run_filters(self, archive);
        archive_read_free(archive);
    }
    if (!done || (self->piece_size > 0 && !publish(self)))
        return false;
    /* As gzip does, ignore what follows the stream. */
    while (!self->input_ended) {
        self->avail_in = 0;
        if (!fill_input(self, 1))
            return false;
    }
    return true;
}

static void *run(void *data)
{
    Decompressor *self = data;

    decompress(self);
    g_mutex_lock(&self->lock);
    self->ended = true;
    g_cond_signal(&self->changed);
    g_mutex_unlock(&self->lock);
    return NULL;
}

static void destroy(Decompressor *self)
{
    g_clear_error(&self->error);
    g_mutex_clear(&self->lock);
    g_cond_clear(&self->changed);
    g_free(self->input);
    g_free(self->pieces);
    g_free(self);
}

Decompressor *decompressor_new(int in_fd, uint64_t max_bytes, GError **error)
{
    Decompressor *self = g_new0(Decompressor, 1);

    self->in_fd = in_fd;
    self->max_bytes = max_bytes;
    self->next_in = self->input = g_malloc(INPUT_SIZE);
    self->pieces = g_malloc((size_t)N_PIECES * PIECE_SIZE);
    g_mutex_init(&self->lock);
    g_cond_init(&self->changed);
    errno = pthread_create(&self->thread, NULL, run, self);
    if (errno != 0) {
        error_format_errno(error, "cannot start a thread");
        destroy(self);
        return NULL;
    }
    return self;
}

void decompressor_free(Decompressor *self)
{
    if (self == NULL)
        return;
    g_mutex_lock(&self->lock);
    self->abandoned = true;
    g_cond_signal(&self->changed);
    g_mutex_unlock(&self->lock);
    shutdown(self->in_fd, SHUT_RD);
    pthread_join(self->thread, NULL);
    destroy(self);
}

bool decompressor_read(Decompressor *self, const uint8_t **bytes, size_t *size, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

    self->n_released = self->n_taken;
    g_cond_signal(&self->changed);
    while (self->n_taken == self->n_filled && !self->ended)
        g_cond_wait(&self->changed, &self->lock);
    if (self->ended && self->error != NULL) {
        g_propagate_error(error, g_error_copy(self->error));
        return false;
    }
    *bytes = self->pieces + self->n_taken % N_PIECES * PIECE_SIZE;
    *size = self->n_taken < self->n_filled ? self->sizes[self->n_taken++ % N_PIECES] : 0;
    return true;
}
