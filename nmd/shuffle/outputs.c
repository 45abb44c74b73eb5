#include "nmd/shuffle/outputs.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/as_user.h"
#include <fcntl.h>
#include <isa-l/crc.h>
#include <string.h>
#include <sys/stat.h>

enum {
    RECORD_SIZE = 24,
    CHECKSUM_SIZE = 8,
    MAX_REDUCERS = 1000000,
    VERIFIED_SLOTS = 2048,
};

typedef struct {
    uint64_t device, inode;
    int64_t size, changed_s, changed_ns;
} FileVersion;

struct NmShuffleOutputs {
    GStrv local_dirs;
    /* Indexes whose checksum was right. Every reducer reads one record of the same index, so checking it
     * each time would cost the square of their number. */
    GMutex lock;
    FileVersion verified[VERIFIED_SLOTS];
};

NmShuffleOutputs *nm_shuffle_outputs_new(const char *const *local_dirs)
{
    NmShuffleOutputs *outputs = g_new0(NmShuffleOutputs, 1);

    outputs->local_dirs = g_strdupv((char **)local_dirs);
    g_mutex_init(&outputs->lock);
    return outputs;
}

void nm_shuffle_outputs_free(NmShuffleOutputs *outputs)
{
    g_strfreev(outputs->local_dirs);
    g_mutex_clear(&outputs->lock);
    g_free(outputs);
}

/* A bad disk must not hide a file on the next one, so its error counts only if no dir has the file. */
static int open_anywhere(const NmShuffleOutputs *outputs, const char *path, const Account *owner,
                         struct stat *status, const char **found_in, GError **error)
{
    g_autoptr(GError) worst = NULL;

    for (char **dir = outputs->local_dirs; *dir != NULL; dir++) {
        g_autoptr(GError) cause = NULL;
        auto_fd int fd = nm_as_user_open(owner, *dir, path, O_RDONLY, &cause);

        if (fd >= 0 && (fstat(fd, status) == 0 || error_set_errno(&cause, "cannot examine %s", path))) {
            *found_in = *dir;
            return fd_steal(&fd);
        }
        if (worst == NULL && !error_is(cause, NODE_ERROR_NOT_FOUND))
            worst = g_steal_pointer(&cause);
    }
    if (worst != NULL)
        g_propagate_error(error, g_steal_pointer(&worst));
    else
        error_format(error, NODE_ERROR_NOT_FOUND,
                     "Could not find %s in any of the configured local directories", path);
    return -1;
}

static bool check_sum(int fd, int64_t records_size, GError **error)
{
    uint8_t buffer[16384];
    uint32_t sum = 0;
    uint64_t stored = 0;

    for (int64_t offset = 0; offset < records_size; offset += (int64_t)sizeof buffer) {
        size_t size = MIN(sizeof buffer, (size_t)(records_size - offset));

        if (!fd_read_at(fd, buffer, size, offset))
            return error_set_errno(error, "cannot read it");
        sum = crc32_gzip_refl(sum, buffer, size);
    }
    if (!fd_read_at(fd, &stored, sizeof stored, records_size))
        return error_set_errno(error, "cannot read it");
    return GUINT64_FROM_BE(stored) == sum || error_set(error, NODE_ERROR_CORRUPT, "Checksum error");
}

static bool verify_index(NmShuffleOutputs *outputs, int fd, const struct stat *status, GError **error)
{
    FileVersion version = {status->st_dev, status->st_ino, status->st_size, status->st_ctim.tv_sec,
                           status->st_ctim.tv_nsec};
    FileVersion *slot = &outputs->verified[(version.inode + (uint64_t)version.changed_ns) % VERIFIED_SLOTS];

    g_mutex_lock(&outputs->lock);
    bool known = memcmp(slot, &version, sizeof version) == 0;
    g_mutex_unlock(&outputs->lock);
    if (known)
        return true;
    if (!check_sum(fd, status->st_size - CHECKSUM_SIZE, error))
        return false;
    g_mutex_lock(&outputs->lock);
    *slot = version;
    g_mutex_unlock(&outputs->lock);
    return true;
}

static bool read_record(NmShuffleOutputs *outputs, int fd, const struct stat *status, int32_t reduce,
                        NmShuffleSegment *segment, GError **error)
{
    int64_t n_records = status->st_size / RECORD_SIZE;
    int64_t record[3];

    if (status->st_size % RECORD_SIZE != CHECKSUM_SIZE)
        return error_set(error, NODE_ERROR_CORRUPT, "it is cut short");
    if (n_records > MAX_REDUCERS)
        return error_set(error, NODE_ERROR_LIMIT, "it lists more than %d reducers", MAX_REDUCERS);
    if (reduce < 0 || reduce >= n_records)
        return error_set(error, NODE_ERROR_INVALID, "Invalid request: it has no reducer %d", reduce);
    if (!verify_index(outputs, fd, status, error))
        return false;
    if (!fd_read_at(fd, record, sizeof record, (uint64_t)reduce * RECORD_SIZE))
        return error_set_errno(error, "cannot read it");
    segment->offset = GINT64_FROM_BE(record[0]);
    segment->raw_size = GINT64_FROM_BE(record[1]);
    segment->stored_size = GINT64_FROM_BE(record[2]);
    return true;
}

static char *data_path(const NmShuffleGrant *grant, const char *map)
{
    return g_strdup_printf("%s/%s/file.out", grant->output_dir, map);
}

bool nm_shuffle_outputs_find(NmShuffleOutputs *outputs, const NmShuffleGrant *grant, const char *map,
                             int32_t reduce, NmShuffleSegment *segment, GError **error)
{
    g_autofree char *path = data_path(grant, map);
    g_autofree char *index_path = g_strconcat(path, ".index", NULL);
    struct stat status;

    if (strchr(map, '/') != NULL)
        return error_set(error, NODE_ERROR_INVALID, "%s is not the name of a map attempt", map);

    auto_fd int index = open_anywhere(outputs, index_path, grant->owner, &status, &segment->local_dir, error);
    if (index < 0)
        return false;
    if (!read_record(outputs, index, &status, reduce, segment, error)) {
        g_prefix_error(error, "Error Reading IndexFile %s: ", index_path);
        return false;
    }

    auto_fd int data = open_anywhere(outputs, path, grant->owner, &status, &segment->local_dir, error);
    if (data < 0)
        return false;
    if (segment->offset < 0 || segment->stored_size < 0 ||
        segment->stored_size > status.st_size - segment->offset)
        return error_set(error, NODE_ERROR_CORRUPT, "%s is shorter than its index says", path);
    return true;
}

int nm_shuffle_segment_open(const NmShuffleSegment *segment, const NmShuffleGrant *grant, const char *map,
                            GError **error)
{
    g_autofree char *path = data_path(grant, map);

    return nm_as_user_open(grant->owner, segment->local_dir, path, O_RDONLY, error);
}
