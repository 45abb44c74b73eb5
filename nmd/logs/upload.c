#include "nmd/logs/upload.h"
#include "common/error.h"
#include "proto/hdfs_writer/writer.h"
#include <inttypes.h>
#include <string.h>

enum {
    MAX_ATTEMPTS = 3
};

/* One try at writing the file, which is created only when there is a log to put in it. */
typedef struct {
    NmLogUpload *upload;
    const HdfsSession *session;
    const NmLocalLogs *local;
    const NmLogHeader *header;
    const char *temporary;
    HdfsWriter *writer;
    NmLogOutput *output;
    void *format_state;
    GArray *origins;
    GError **error;
} Attempt;

static int compare_ids(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

NmLogUpload *nm_log_upload_new(void)
{
    NmLogUpload *upload = g_new0(NmLogUpload, 1);

    upload->containers = g_tree_new_full(compare_ids, NULL, g_free, NULL);
    return upload;
}

void nm_log_upload_free(NmLogUpload *upload)
{
    g_free(upload->application);
    g_free(upload->user);
    g_free(upload->view_acl);
    g_free(upload->node_id);
    g_clear_pointer(&upload->account, account_unref);
    g_clear_pointer(&upload->credentials, g_bytes_unref);
    g_strfreev(upload->log_dirs);
    g_tree_unref(upload->containers);
    g_clear_error(&upload->error);
    g_free(upload);
}

static void origin_clear(void *data)
{
    NmLogOrigin *origin = data;

    g_free(origin->path);
    g_free(origin->version);
}

static bool write_to_hdfs(void *writer, const void *data, size_t size, GError **error)
{
    return hdfs_writer_write(writer, data, size, error);
}

static bool add_file(const NmLogFile *file, const NmLogOrigin *origin, void *data, GError **error)
{
    Attempt *attempt = data;
    const NmLogFormat *format = attempt->upload->remote->settings->format;

    if (g_hash_table_contains(attempt->upload->sent, origin->version))
        return true;
    if (attempt->writer == NULL) {
        attempt->writer = hdfs_writer_create(attempt->session, attempt->temporary, NM_REMOTE_LOG_MODE, error);
        if (attempt->writer == NULL)
            return false;
        attempt->output = nm_log_output_new(write_to_hdfs, attempt->writer);
        attempt->format_state = format->begin(attempt->output, attempt->header);
    }
    format->add(attempt->format_state, file);
    if (!nm_log_output_check(attempt->output, error)) {
        g_prefix_error(error, "%s/%s: ", file->container, file->name);
        return false;
    }

    NmLogOrigin copy = {origin->log_dir, g_strdup(origin->path), g_strdup(origin->version)};
    g_array_append_val(attempt->origins, copy);
    return true;
}

static gboolean add_container(void *id, void *patterns, void *data)
{
    Attempt *attempt = data;

    return patterns != NULL && !nm_local_logs_visit(attempt->local, id, GPOINTER_TO_UINT(patterns), add_file,
                                                    attempt, attempt->error);
}

/* attempt->error must point to a NULL error. */
static bool write_file(Attempt *attempt, const char *path)
{
    GError **error = attempt->error;

    g_array_set_size(attempt->origins, 0);
    g_tree_foreach(attempt->upload->containers, add_container, attempt);
    if (attempt->writer == NULL)
        return *error == NULL;
    attempt->upload->remote->settings->format->finish(attempt->format_state);

    bool written = *error == NULL && nm_log_output_check(attempt->output, error) &&
                   hdfs_writer_complete(attempt->writer, error) &&
                   hdfs_session_rename(attempt->session, attempt->temporary, path, error);

    g_clear_pointer(&attempt->output, nm_log_output_free);
    g_clear_pointer(&attempt->writer, hdfs_writer_free);
    if (!written)
        hdfs_session_delete(attempt->session, attempt->temporary, NULL);
    return written;
}

/* Tries again at once only where that can go differently: with another DataNode, or a file's new length. */
static bool write_with_retries(Attempt *attempt, const char *path, GError **error)
{
    g_autoptr(GError) first = NULL;

    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        g_autoptr(GError) cause = NULL;
        unsigned n_suspects = attempt->session->suspects->len;

        attempt->error = &cause;
        bool written = write_file(attempt, path);
        attempt->error = NULL;
        if (written)
            return true;

        bool hopeful = attempt->session->suspects->len > n_suspects || error_is(cause, NODE_ERROR_CHANGED);
        if (first == NULL)
            first = g_steal_pointer(&cause);
        if (!hopeful)
            break;
    }
    g_propagate_prefixed_error(error, g_steal_pointer(&first), "cannot write %s: ", path);
    return false;
}

static void dispose_of_files(NmLogUpload *upload, const NmLocalLogs *local, const GArray *origins)
{
    for (unsigned i = 0; i < origins->len; i++) {
        const NmLogOrigin *origin = &g_array_index(origins, NmLogOrigin, i);

        if (upload->deletes_files)
            nm_local_logs_delete(local, origin);
        else
            g_hash_table_add(upload->sent, g_strdup(origin->version));
    }
}

/* A node that restarts without recovery can meet an application twice, and must not replace its first logs.
 */
static bool may_exist(const HdfsSession *session, const char *path)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Hdfs__HdfsFileStatus) status =
        namenode_get_status(session->namenode, &session->caller, path, session->cancel, &error);

    return status != NULL || !error_is(error, NODE_ERROR_NOT_FOUND);
}

static void upload_into(NmLogUpload *upload, const HdfsSession *session, const char *dir)
{
    const NmLogSettings *settings = upload->remote->settings;
    bool is_tfile = settings->format == &nm_log_format_tfile;
    int64_t time_ms = g_get_real_time() / 1000;
    g_autofree char *node_name = g_strdelimit(g_strdup(upload->node_id), ":", '_');
    g_autofree char *temporary = g_strdup_printf("%s/%s.tmp", dir, node_name);
    g_autofree char *plain = g_strdup_printf("%s/%s", dir, node_name);
    bool is_one_of_many =
        upload->is_rolling || (is_tfile && settings->roll_interval_ms > 0) || may_exist(session, plain);
    g_autofree char *path = is_one_of_many ? g_strdup_printf("%s_%" PRId64, plain, time_ms) : g_strdup(plain);
    g_autoptr(GArray) origins = g_array_new(false, false, sizeof(NmLogOrigin));
    g_autoptr(GError) error = NULL;
    NmLocalLogs local = {upload->application, upload->account, upload->log_dirs, upload->context};
    NmLogHeader header = {upload->application, upload->user, upload->view_acl,  upload->node_id,
                          node_name,           time_ms,      settings->compress};
    Attempt attempt = {upload, session, &local, &header, temporary, .origins = origins};

    g_array_set_clear_func(origins, origin_clear);
    if (!write_with_retries(&attempt, path, &upload->error))
        return;
    upload->n_files = origins->len;
    dispose_of_files(upload, &local, origins);
    if (origins->len > 0 && upload->is_rolling && is_tfile &&
        !nm_remote_logs_prune(session, dir, node_name, settings->max_rolled_files, &error))
        g_warning("%s: cannot delete old logs in %s: %s", upload->application, dir, error->message);
}

static void add_unlisted(NmLogUpload *upload)
{
    NmLocalLogs local = {upload->application, upload->account, upload->log_dirs};
    g_autoptr(GPtrArray) ids = nm_local_logs_list_containers(&local);

    for (unsigned i = 0; i < ids->len; i++) {
        if (!g_tree_lookup_extended(upload->containers, ids->pdata[i], NULL, NULL))
            g_tree_insert(upload->containers, g_strdup(ids->pdata[i]),
                          GUINT_TO_POINTER(NM_LOG_PATTERNS_FINAL));
    }
}

void nm_log_upload_run(void *data)
{
    NmLogUpload *upload = data;
    g_autoptr(GPtrArray) suspects = hdfs_suspects_new();
    g_autofree char *dir = nm_remote_logs_get_dir(upload->remote, upload->user, upload->application);
    HdfsSession session = {.namenode = upload->remote->namenode,
                           .caller = {.user = upload->user, .credentials = upload->credentials},
                           .cancel = upload->cancel,
                           .suspects = suspects};

    if (upload->adds_unlisted)
        add_unlisted(upload);
    if (cancel_check(upload->cancel, &upload->error) &&
        nm_remote_logs_make_dir(upload->remote, &session, dir, &upload->error) &&
        g_tree_nnodes(upload->containers) > 0)
        upload_into(upload, &session, dir);
}
