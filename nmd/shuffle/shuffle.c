#include "nmd/shuffle/shuffle.h"
#include "common/conf/layout.h"
#include "common/conf/support.h"
#include "nmd/messages.h"
#include "proto/ipc/credentials.h"
#include "proto/ipc_server/listen.h"
#include <sys/resource.h>

#define PORT_KEY "mapreduce.shuffle.port"

enum {
    DEFAULT_PORT = 13562,
    DEFAULT_MAX_CONNECTIONS = 4096,
    REQUEST_TIMEOUT_MS = 30000,
    STALL_TIMEOUT_MS = 600000,
};

typedef struct {
    NmShuffleJobs *jobs;
    NmShuffleServer *server;
} Shuffle;

/* A connection takes two descriptors, and half of all descriptors are left to the rest of nmd. */
static unsigned affordable_connections(void)
{
    struct rlimit limit = {.rlim_cur = 1024};

    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur / 4, G_MAXINT);
}

static bool read_settings(const Conf *conf, NmShuffleSettings *settings, GError **error)
{
    int64_t connections = 0, threads = 0, keep_alive_s = 5;

    if (!conf_get_int(conf, "mapreduce.shuffle.max.connections", G_MININT, G_MAXINT, &connections, error) ||
        !conf_get_int(conf, "mapreduce.shuffle.max.threads", 0, 65536, &threads, error) ||
        !conf_get_int(conf, "mapreduce.shuffle.connection-keep-alive.timeout", G_MININT, G_MAXINT,
                      &keep_alive_s, error))
        return false;
    settings->max_connections =
        MIN(connections > 0 ? connections : DEFAULT_MAX_CONNECTIONS, affordable_connections());
    settings->threads = threads > 0 ? threads : 2 * g_get_num_processors();
    settings->always_keep_alive =
        conf_get_bool(conf, "mapreduce.shuffle.connection-keep-alive.enable", false);
    settings->keep_alive_s = (int)MAX(keep_alive_s, 1);
    settings->request_timeout_ms = REQUEST_TIMEOUT_MS;
    settings->stall_timeout_ms = STALL_TIMEOUT_MS;
    return true;
}

static void add_job(NmShuffleJobs *jobs, const NmApplication *application, const Account *owner, Slice data)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Rpc__Token) token = token_parse(data, &error);

    if (token == NULL) {
        g_warning("%s: the shuffle's service data is not a job token: %s", application->id, error->message);
        return;
    }

    g_autoptr(GBytes) secret = g_bytes_new(token->password.data, token->password.len);
    nm_shuffle_jobs_add(jobs, application->id, application->user, owner, secret);
}

static void on_job_token(void *state, const char *, NmApplication *application, GBytes *data)
{
    const Shuffle *shuffle = state;

    add_job(shuffle->jobs, application, application->account, slice_of_bytes(data));
}

/* Reducers knock throughout a restart. The node repeats the secrets a moment after the port opens, and a 401
 * in that moment would count against the map. */
static void recover_job(void *element, void *jobs)
{
    const NmApplication *application = element;
    const Nmd__ApplicationRecord *record = application->record;

    for (size_t i = 0; record->account != NULL && i < record->n_service_data; i++) {
        const Nmd__ServiceData *entry = record->service_data[i];
        g_autoptr(Account) owner = account_from_message(record->account);

        if (support_service_is_built_in(nm_node_get_conf(application->node), entry->name))
            add_job(jobs, application, owner, (Slice){entry->data.data, entry->data.len});
    }
}

static void on_application(void *state, NmApplication *application, NmApplicationEvent event)
{
    Shuffle *shuffle = state;

    if (event == NM_APPLICATION_ENDED || event == NM_APPLICATION_FINISHED)
        nm_shuffle_jobs_remove(shuffle->jobs, application->id);
}

static void stop(void *state)
{
    Shuffle *shuffle = state;

    g_clear_pointer(&shuffle->server, nm_shuffle_server_free);
    nm_shuffle_jobs_free(shuffle->jobs);
    g_free(shuffle);
}

static Shuffle *serve(NmNode *node, uint16_t *port, GError **error)
{
    const Conf *conf = nm_node_get_conf(node);
    g_autoptr(GPtrArray) recovered = nm_node_list_applications(node);
    int64_t wanted = DEFAULT_PORT;
    g_auto(GStrv) local_dirs = layout_get_dirs(conf, "yarn.nodemanager.local-dirs", error);
    NmShuffleSettings settings = {.local_dirs = (const char *const *)local_dirs};

    if (local_dirs == NULL || !read_settings(conf, &settings, error) ||
        !conf_get_int(conf, PORT_KEY, 0, G_MAXUINT16, &wanted, error))
        return NULL;

    *port = wanted;
    int listener = listen_on_host("0.0.0.0", port, error);
    if (listener < 0) {
        g_prefix_error(error, PORT_KEY ": ");
        return NULL;
    }

    Shuffle *shuffle = g_new0(Shuffle, 1);
    shuffle->jobs = nm_shuffle_jobs_new();
    g_ptr_array_foreach(recovered, recover_job, shuffle->jobs);
    shuffle->server = nm_shuffle_server_new(listener, *port, &settings, shuffle->jobs, error);
    if (shuffle->server == NULL)
        g_clear_pointer(&shuffle, stop);
    return shuffle;
}

static bool start(NmNode *node, void **state, GError **error)
{
    const Conf *conf = nm_node_get_conf(node);
    g_auto(GStrv) services = conf_get_list(conf, "yarn.nodemanager.aux-services", "");
    uint16_t port = 0;

    for (char **service = services; *service != NULL; service++) {
        if (!support_service_is_built_in(conf, *service))
            continue;
        if (*state == NULL)
            *state = serve(node, &port, error);
        if (*state == NULL)
            return false;

        uint32_t encoded = GUINT32_TO_BE(port);
        g_autoptr(GBytes) metadata = g_bytes_new(&encoded, sizeof encoded);
        nm_node_add_service(node, *service, metadata, on_job_token, *state);
        g_message("%s listens on port %d", *service, port);
    }
    return true;
}

bool nm_shuffle_get_metrics(NmNode *node, NmShuffleMetrics *metrics)
{
    const Shuffle *shuffle = nm_node_get_module(node, &nm_shuffle_module);

    if (shuffle != NULL)
        *metrics = nm_shuffle_server_get_metrics(shuffle->server);
    return shuffle != NULL;
}

const NmModule nm_shuffle_module = {
    .name = "shuffle",
    .start = start,
    .stop = stop,
    .on_application = on_application,
};
