#include "nmd/logs/aggregator.h"
#include "common/error.h"
#include "nmd/logs/upload.h"
#include <string.h>

/* logs/pending/<application>/<container> is a finished container whose logs await an upload, and
 * logs/uploaded/<application> says that the last upload is complete. Its value is the missed dirs. */
#define PENDING_PREFIX "logs/pending/"
#define UPLOADED_PREFIX "logs/uploaded/"

enum {
    UPLOADS_AT_ONCE = 4,
    MAX_THREADS = 16,
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 30000,
    MAX_REPORTS = 10000,
};

typedef enum {
    ROUND_PREPARE, /* makes the directory, which clients expect while the application runs */
    ROUND_ROLL,
    ROUND_FINAL,
} Round;

typedef struct {
    NmAggregator *aggregator;
    NmApplication *application;
    Yarn__LogAggregationContext *context; /* may be NULL */
    NmLogPolicy policy;
    GHashTable *pending, *sent;
    GHashTable *done;    /* every container that has ended; NULL for a recovered application */
    NmLogUpload *upload; /* while one runs */
    Round round;
    unsigned timer;
    bool ended, uploaded;
    GString *missed_dirs; /* the log dirs that were bad in the last round, with commas between */
    int64_t give_up_us, retry_ms;
} AppLogs;

struct NmAggregator {
    NmNode *node;
    const NmLogSettings *settings;
    NmLogRetention *retention;
    Hdfs *hdfs;
    NmRemoteLogs remote;
    Pool *pool;
    Cancel *cancel;
    GHashTable *applications; /* NmApplication -> AppLogs */
    GQueue reports;
};

static void begin_round(AppLogs *logs, Round round);

static void app_logs_free(void *data)
{
    AppLogs *logs = data;

    g_clear_handle_id(&logs->timer, g_source_remove);
    g_clear_pointer(&logs->upload, nm_log_upload_free);
    if (logs->context != NULL)
        yarn__log_aggregation_context__free_unpacked(logs->context, NULL);
    g_hash_table_unref(logs->pending);
    g_hash_table_unref(logs->sent);
    g_clear_pointer(&logs->done, g_hash_table_unref);
    g_string_free(logs->missed_dirs, true);
    g_free(logs);
}

static void read_context(AppLogs *logs)
{
    const Nmd__ApplicationRecord *record = logs->application->record;

    if (record->has_log_context)
        logs->context =
            yarn__log_aggregation_context__unpack(NULL, record->log_context.len, record->log_context.data);
    if (logs->context == NULL)
        return;

    const char *java_class = logs->context->log_aggregation_policy_class_name;
    if (java_class != NULL && !nm_log_policy_set_class(&logs->policy, java_class))
        g_warning("%s: the log policy %s is unknown, so the node's applies", record->id, java_class);
    if (logs->context->log_aggregation_policy_parameters != NULL)
        nm_log_policy_set_parameters(&logs->policy, logs->context->log_aggregation_policy_parameters);
}

static AppLogs *logs_of(NmAggregator *aggregator, NmApplication *application)
{
    AppLogs *logs = g_hash_table_lookup(aggregator->applications, application);

    if (logs == NULL) {
        logs = g_new(AppLogs, 1);
        *logs = (AppLogs){.aggregator = aggregator,
                          .application = application,
                          .policy = aggregator->settings->policy,
                          .pending = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .sent = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .missed_dirs = g_string_new(NULL),
                          .retry_ms = FIRST_RETRY_MS};
        read_context(logs);
        g_hash_table_insert(aggregator->applications, application, logs);
    }
    return logs;
}

/* Puts or deletes the key of a container, or with NULL that of the application. */
static void set_stored(const AppLogs *logs, const char *container, bool present)
{
    NmStore *store = nm_node_get_store(logs->aggregator->node);
    const char *id = logs->application->id;
    g_autofree char *key = container != NULL ? g_strconcat(PENDING_PREFIX, id, "/", container, NULL)
                                             : g_strconcat(UPLOADED_PREFIX, id, NULL);
    const char *value = container != NULL ? "" : logs->missed_dirs->str;

    if (present)
        nm_store_put(store, key, value, strlen(value));
    else
        nm_store_delete(store, key);
}

static void report(const AppLogs *logs, Yarn__LogAggregationStatus status, const char *diagnostics)
{
    GQueue *reports = &logs->aggregator->reports;
    NmLogReport *entry = g_new(NmLogReport, 1);

    *entry = (NmLogReport){g_strdup(logs->application->id), status, g_utf8_make_valid(diagnostics, -1)};
    g_queue_push_tail(reports, entry);
    if (reports->length > MAX_REPORTS)
        nm_log_report_free(g_queue_pop_head(reports));
}

static bool is_rolling(const AppLogs *logs)
{
    return logs->aggregator->settings->roll_interval_ms > 0 && logs->context != NULL &&
           logs->context->rolled_logs_include_pattern[0] != '\0';
}

static gboolean on_timer(void *data)
{
    AppLogs *logs = data;

    logs->timer = 0;
    begin_round(logs, logs->ended ? ROUND_FINAL : ROUND_ROLL);
    return G_SOURCE_REMOVE;
}

static void release_when_stored(const GError *, void *application)
{
    nm_application_release(application);
}

/* The store must know of the upload before a log is deleted, or the next nmd would send the rest again. */
static void succeed(AppLogs *logs)
{
    g_autofree char *text = NULL;

    if (logs->missed_dirs->len > 0) {
        g_message("%s: any logs in the bad dirs %s stay there", logs->application->id,
                  logs->missed_dirs->str);
        text = g_strdup_printf("Any logs in the bad dirs %s were not uploaded, and stay on %s\n",
                               logs->missed_dirs->str, nm_node_get_identity(logs->aggregator->node)->host);
    }
    logs->uploaded = true;
    set_stored(logs, NULL, true);
    report(logs, YARN__LOG_AGGREGATION_STATUS__LOG_SUCCEEDED, text != NULL ? text : "");
    nm_store_flush(nm_node_get_store(logs->aggregator->node), release_when_stored, logs->application);
}

static void retry_or_give_up(AppLogs *logs, const GError *error)
{
    bool hopeless = error_is(error, NODE_ERROR_DENIED) || error_is(error, NODE_ERROR_INVALID) ||
                    error_is(error, NODE_ERROR_UNSUPPORTED);

    if (!hopeless && g_get_monotonic_time() < logs->give_up_us) {
        logs->timer = g_timeout_add(logs->retry_ms, on_timer, logs);
        logs->retry_ms = MIN(2 * logs->retry_ms, LONGEST_RETRY_MS);
        return;
    }

    g_autofree char *text =
        g_strdup_printf("Log upload failed, and the logs stay on %s: %s\n",
                        nm_node_get_identity(logs->aggregator->node)->host, error->message);
    g_warning("%s: giving up on the upload; its logs stay in the log dirs", logs->application->id);
    report(logs, YARN__LOG_AGGREGATION_STATUS__LOG_FAILED, text);
    nm_application_release(logs->application);
}

static void report_round(const AppLogs *logs, const NmLogUpload *upload)
{
    const char *id = logs->application->id;
    g_autofree char *text = NULL;

    if (upload->error != NULL) {
        g_warning("%s: log upload failed: %s", id, upload->error->message);
        text = g_strdup_printf("Log upload failed for Application: %s in NodeManager: %s: %s\n", id,
                               upload->node_id, upload->error->message);
        report(logs, YARN__LOG_AGGREGATION_STATUS__LOG_RUNNING_WITH_FAILURE, text);
    } else if (logs->round != ROUND_PREPARE) {
        if (upload->n_files > 0) {
            g_message("%s: uploaded %u log files", id, upload->n_files);
            text = g_strdup_printf("Log uploaded successfully for Application: %s in NodeManager: %s\n", id,
                                   upload->node_id);
        }
        report(logs, YARN__LOG_AGGREGATION_STATUS__LOG_RUNNING, text != NULL ? text : "");
    }
}

static gboolean settle_container(void *id, void *patterns, void *data)
{
    AppLogs *logs = data;

    if ((GPOINTER_TO_UINT(patterns) & NM_LOG_PATTERNS_FINAL) && g_hash_table_remove(logs->pending, id))
        set_stored(logs, id, false);
    return false;
}

static void run_round(void *data)
{
    nm_log_upload_run(((AppLogs *)data)->upload);
}

static void end_round(void *data)
{
    AppLogs *logs = data;
    NmLogUpload *upload = g_steal_pointer(&logs->upload);

    report_round(logs, upload);
    if (upload->error == NULL && logs->missed_dirs->len == 0)
        g_tree_foreach(upload->containers, settle_container, logs);
    if (logs->round == ROUND_FINAL && upload->error == NULL)
        succeed(logs);
    else if (logs->round == ROUND_FINAL)
        retry_or_give_up(logs, upload->error);
    else if (logs->ended)
        begin_round(logs, ROUND_FINAL);
    else if (is_rolling(logs))
        logs->timer =
            g_timeout_add(MIN(logs->aggregator->settings->roll_interval_ms, G_MAXINT), on_timer, logs);
    nm_log_upload_free(upload);
}

static bool selects(const AppLogs *logs, const NmContainer *container, int exit_status)
{
    return nm_log_policy_selects(&logs->policy, container->id, container->start->application_master,
                                 exit_status);
}

static void choose_containers(const AppLogs *logs, GTree *chosen)
{
    unsigned rolled = logs->round == ROUND_ROLL ? NM_LOG_PATTERNS_ROLLED : 0;
    GHashTableIter pending;
    void *id = NULL;

    for (const GList *link = logs->application->containers.head; rolled && link != NULL; link = link->next) {
        const NmContainer *container = link->data;

        if (container->state != NM_STATE_DONE && selects(logs, container, 0))
            g_tree_insert(chosen, g_strdup(container->id), GUINT_TO_POINTER(rolled));
    }
    g_hash_table_iter_init(&pending, logs->pending);
    while (g_hash_table_iter_next(&pending, &id, NULL))
        g_tree_insert(chosen, g_strdup(id), GUINT_TO_POINTER(rolled | NM_LOG_PATTERNS_FINAL));
}

/* An nmd that crashed without recovery, or whose upload failed, may have left logs of this application. The
 * deletion after the last upload would take them too. */
static void choose_forgotten_containers(const AppLogs *logs, NmLogUpload *upload)
{
    GHashTableIter done;
    void *id = NULL;

    if (logs->done == NULL || logs->policy.kind == NM_LOG_POLICY_NONE ||
        logs->aggregator->settings->cleanup_ms < 0)
        return;
    upload->adds_unlisted = true;
    g_hash_table_iter_init(&done, logs->done);
    while (g_hash_table_iter_next(&done, &id, NULL)) {
        if (!g_hash_table_contains(logs->pending, id))
            g_tree_insert(upload->containers, g_strdup(id), GUINT_TO_POINTER(0));
    }
}

static NmLogUpload *describe_upload(const AppLogs *logs)
{
    const NmAggregator *aggregator = logs->aggregator;
    const NmApplication *application = logs->application;
    const NmIdentity *identity = nm_node_get_identity(aggregator->node);
    NmLogUpload *upload = nm_log_upload_new();

    upload->remote = &aggregator->remote;
    upload->cancel = aggregator->cancel;
    upload->context = logs->context;
    upload->sent = logs->sent;
    upload->application = g_strdup(application->id);
    upload->user = g_strdup(application->user);
    upload->view_acl = g_strdup(application->record->view_acl);
    upload->node_id = g_strdup_printf("%s:%d", identity->host, identity->port);
    upload->account = account_ref(application->account);
    upload->credentials =
        g_bytes_new(application->record->credentials.data, application->record->credentials.len);
    upload->log_dirs = nm_dirs_get_readable(nm_node_get_log_dirs(aggregator->node));
    upload->is_rolling = is_rolling(logs);
    return upload;
}

static void note_missed_dirs(AppLogs *logs)
{
    const NmDirs *dirs = nm_node_get_log_dirs(logs->aggregator->node);
    GString *missed = g_string_truncate(logs->missed_dirs, 0);

    for (const NmDir *dir = dirs->dirs; dir < dirs->dirs + dirs->count; dir++) {
        if (!g_strv_contains((const char *const *)logs->upload->log_dirs, dir->path))
            g_string_append_printf(missed, "%s%s", missed->len > 0 ? "," : "", dir->path);
    }
}

static void begin_round(AppLogs *logs, Round round)
{
    NmAggregator *aggregator = logs->aggregator;
    NmLogUpload *upload = describe_upload(logs);

    logs->round = round;
    logs->upload = upload;
    note_missed_dirs(logs);
    upload->deletes_files = round == ROUND_ROLL && aggregator->settings->cleanup_ms == 0;
    if (round != ROUND_PREPARE)
        choose_containers(logs, upload->containers);
    if (round == ROUND_FINAL)
        choose_forgotten_containers(logs, upload);
    pool_submit(aggregator->pool, "upload", UPLOADS_AT_ONCE, 0, run_round, end_round, logs);
}

static void end(AppLogs *logs)
{
    logs->ended = true;
    logs->give_up_us = g_get_monotonic_time() + MIN(logs->aggregator->settings->retry_ms, G_MAXINT) * 1000;
    nm_application_hold(logs->application);
    g_clear_handle_id(&logs->timer, g_source_remove);
    if (logs->uploaded)
        succeed(logs);
    else if (logs->upload == NULL)
        begin_round(logs, ROUND_FINAL);
}

static void finish(AppLogs *logs)
{
    NmAggregator *aggregator = logs->aggregator;
    GHashTableIter pending;
    void *id = NULL;

    if (!logs->ended) {
        /* It never started here, so it has no logs. */
        report(logs, YARN__LOG_AGGREGATION_STATUS__LOG_SUCCEEDED, "");
    } else if (logs->uploaded) {
        nm_log_retention_set(aggregator->retention, logs->application, aggregator->settings->cleanup_ms,
                             logs->missed_dirs->str);
    }
    g_hash_table_iter_init(&pending, logs->pending);
    while (g_hash_table_iter_next(&pending, &id, NULL))
        set_stored(logs, id, false);
    set_stored(logs, NULL, false);
    g_hash_table_remove(aggregator->applications, logs->application);
}

void nm_aggregator_on_application(NmAggregator *aggregator, NmApplication *application,
                                  NmApplicationEvent event)
{
    AppLogs *logs = logs_of(aggregator, application);

    if (event == NM_APPLICATION_STARTED && !logs->uploaded)
        begin_round(logs, ROUND_PREPARE);
    else if (event == NM_APPLICATION_ENDED)
        end(logs);
    else if (event == NM_APPLICATION_FINISHED)
        finish(logs);
}

void nm_aggregator_on_container_done(NmAggregator *aggregator, const NmContainer *container)
{
    AppLogs *logs = logs_of(aggregator, container->application);

    if (logs->done != NULL)
        g_hash_table_add(logs->done, g_strdup(container->id));
    if (selects(logs, container, container->exit_status) &&
        g_hash_table_add(logs->pending, g_strdup(container->id)))
        set_stored(logs, container->id, true);
}

void nm_aggregator_take_reports(NmAggregator *aggregator, GPtrArray *reports)
{
    while (aggregator->reports.length > 0)
        g_ptr_array_add(reports, g_queue_pop_head(&aggregator->reports));
}

static void resume(const char *key, const void *value, size_t size, void *data)
{
    NmAggregator *aggregator = data;
    bool is_pending = g_str_has_prefix(key, PENDING_PREFIX);
    g_autofree char *names = g_strdup(key + strlen(is_pending ? PENDING_PREFIX : UPLOADED_PREFIX));
    char *container = names;
    NmApplication *application = nm_node_find_application(aggregator->node, strsep(&container, "/"));

    if (application == NULL) {
        nm_store_delete(nm_node_get_store(aggregator->node), key);
    } else if (container != NULL) {
        g_hash_table_add(logs_of(aggregator, application)->pending, g_strdup(container));
    } else {
        AppLogs *logs = logs_of(aggregator, application);

        logs->uploaded = true;
        g_string_append_len(logs->missed_dirs, value, (gssize)size);
    }
}

static void note_recovered(void *element, void *aggregator)
{
    NmApplication *application = element;

    if (application->standalone)
        return;

    AppLogs *logs = logs_of(aggregator, application);
    g_clear_pointer(&logs->done, g_hash_table_unref);
}

NmAggregator *nm_aggregator_new(NmNode *node, const NmLogSettings *settings, NmLogRetention *retention,
                                GError **error)
{
    g_autoptr(Hdfs) hdfs = hdfs_new(nm_node_get_conf(node), nm_node_get_security(node), error);
    NmRemoteLogs remote = {settings, nm_node_get_account(node)};

    if (hdfs == NULL)
        return NULL;
    remote.namenode = nm_log_settings_find_root(settings, nm_node_get_conf(node), hdfs, &remote.root, error);
    if (remote.namenode == NULL)
        return NULL;

    NmAggregator *aggregator = g_new(NmAggregator, 1);
    *aggregator = (NmAggregator){.node = node,
                                 .settings = settings,
                                 .retention = retention,
                                 .hdfs = g_steal_pointer(&hdfs),
                                 .remote = remote,
                                 .pool = pool_new(MAX_THREADS),
                                 .cancel = cancel_new(),
                                 .applications = g_hash_table_new_full(NULL, NULL, NULL, app_logs_free)};
    g_autoptr(GPtrArray) recovered = nm_node_list_applications(node);

    g_ptr_array_foreach(recovered, note_recovered, aggregator);
    nm_store_foreach(nm_node_get_store(node), PENDING_PREFIX, resume, aggregator);
    nm_store_foreach(nm_node_get_store(node), UPLOADED_PREFIX, resume, aggregator);
    return aggregator;
}

void nm_aggregator_free(NmAggregator *aggregator)
{
    cancel_trigger(aggregator->cancel);
    pool_free(aggregator->pool);
    cancel_unref(aggregator->cancel);
    g_hash_table_unref(aggregator->applications);
    g_list_free_full(aggregator->reports.head, nm_log_report_free);
    namenode_unref(aggregator->remote.namenode);
    g_free(aggregator->remote.root);
    hdfs_free(aggregator->hdfs);
    g_free(aggregator);
}
