#include "nmd/control/control.h"
#include "common/conf/layout.h"
#include "common/fd.h"
#include "nmd/control/client.h"
#include <signal.h>
#include <unistd.h>

enum {
    HISTORY_LENGTH = 1000,
    HISTORY_DIAGNOSTICS_BYTES = 1000,
    CONTAINERS_PER_REPLY = 100,
    MAX_QUEUED_REQUESTS = 64,
    MAX_CONNECTIONS_PER_USER = 256, /* administrators have no limit */
};

void nm_client_send(NmClient *client, const Nmd__Reply *reply)
{
    if (client->channel != NULL)
        channel_send(client->channel, &reply->base);
}

void nm_client_fail(NmClient *client, const char *format, ...)
{
    Nmd__Reply reply = NMD__REPLY__INIT;
    va_list arguments;

    va_start(arguments, format);
    reply.error = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    nm_client_send(client, &reply);
    g_free(reply.error);
}

static void send_containers(NmClient *client, Nmd__Container **containers, size_t count, bool more)
{
    Nmd__Reply reply = NMD__REPLY__INIT;

    NM_SET(reply, more, more);
    reply.containers = containers;
    reply.n_containers = count;
    nm_client_send(client, &reply);
}

void nm_client_send_container(NmClient *client, const NmContainer *container, bool more)
{
    Nmd__Container *report = nm_report_container(container, false);

    send_containers(client, &report, 1, more);
    nm_message_free(report);
}

static void send_status(NmClient *client, bool more)
{
    Nmd__Reply reply = NMD__REPLY__INIT;

    NM_SET(reply, more, more);
    reply.status = nm_report_status(client->control->node);
    nm_client_send(client, &reply);
    nm_message_free(reply.status);
}

static bool may_see(const NmClient *client, const char *user)
{
    return client->is_administrator || g_str_equal(user, client->account->name);
}

static int compare_ages(const void *a, const void *b)
{
    int64_t first = (*(Nmd__Container *const *)a)->requested_ms;
    int64_t second = (*(Nmd__Container *const *)b)->requested_ms;

    return (first > second) - (first < second);
}

static void list_containers(NmClient *client, bool all)
{
    g_autoptr(GPtrArray) containers = nm_node_list_containers(client->control->node);
    g_autoptr(GPtrArray) reports = g_ptr_array_new_with_free_func(nm_message_free);

    for (const GList *link = client->control->history.head; all && link != NULL; link = link->next) {
        if (may_see(client, ((const Nmd__Container *)link->data)->user))
            g_ptr_array_add(reports, proto_copy(link->data));
    }
    for (unsigned i = 0; i < containers->len; i++) {
        const NmContainer *container = containers->pdata[i];

        if (may_see(client, container->user) && (all || container->state != NM_STATE_DONE))
            g_ptr_array_add(reports, nm_report_container(container, false));
    }
    g_ptr_array_sort(reports, compare_ages);
    for (unsigned i = 0; i < reports->len; i += CONTAINERS_PER_REPLY)
        send_containers(client, (Nmd__Container **)reports->pdata + i,
                        MIN(reports->len - i, CONTAINERS_PER_REPLY), true);
    send_containers(client, NULL, 0, false);
}

/* Answers the request itself, and returns NULL, unless the node still has the container. */
static NmContainer *find_or_answer(NmClient *client, const char *id)
{
    NmContainer *container = nm_node_find_container(client->control->node, id);

    if (container != NULL && may_see(client, container->user))
        return container;
    for (const GList *link = client->control->history.tail; link != NULL; link = link->prev) {
        Nmd__Container *report = link->data;

        if (g_str_equal(report->id, id) && may_see(client, report->user)) {
            send_containers(client, &report, 1, false);
            return NULL;
        }
    }
    nm_client_fail(client, "%s is not a container of %s", id,
                   client->is_administrator ? "this node" : "yours on this node");
    return NULL;
}

static void serve_list(NmClient *client, const Nmd__List *list)
{
    if (list->container == NULL) {
        list_containers(client, list->all);
        return;
    }
    const NmContainer *container = find_or_answer(client, list->container);
    Nmd__Container *report = container != NULL ? nm_report_container(container, true) : NULL;

    if (report != NULL)
        send_containers(client, &report, 1, false);
    nm_message_free(report);
}

static void serve_logs(NmClient *client, const char *id)
{
    g_autoptr(GRegex) form =
        g_regex_new("\\Acontainer_(?:e\\d+_)?(\\d+_\\d+)_\\d+_\\d+\\z", G_REGEX_RAW, 0, NULL);
    g_autoptr(GPtrArray) dirs = g_ptr_array_new_with_free_func(g_free);
    Nmd__Reply reply = NMD__REPLY__INIT;

    if (!g_regex_match(form, id, 0, NULL)) {
        nm_client_fail(client, "%s is not a container id", id);
        return;
    }
    g_autofree char *application = g_regex_replace(form, id, -1, 0, "application_\\1", 0, NULL);

    for (char **root = client->control->node->settings.log_dirs; *root != NULL; root++)
        g_ptr_array_add(dirs, g_build_filename(*root, application, id, NULL));
    reply.log_dirs = (char **)dirs->pdata;
    reply.n_log_dirs = dirs->len;
    nm_client_send(client, &reply);
}

static void await_end(NmClient *client, NmContainer *container)
{
    if (container->state == NM_STATE_DONE)
        nm_client_send_container(client, container, false);
    else if (client->awaited != NULL)
        nm_client_fail(client, "a connection can wait for only one container at a time");
    else
        client->awaited = container;
}

static void serve_kill(NmClient *client, const Nmd__Kill *kill)
{
    NmContainer *container = find_or_answer(client, kill->container);
    g_autofree char *diagnostics =
        g_strdup_printf("Container killed by %s with nmctl.", client->account->name);

    if (container == NULL)
        return;
    if (!kill->has_signal) {
        await_end(client, container);
        /* An ApplicationMaster does not count an aborted container against its task. */
        nm_container_stop(container, container->application->standalone ? NM_EXIT_SIGTERM : NM_EXIT_ABORTED,
                          diagnostics);
    } else if (kill->signal <= 0 || kill->signal >= NSIG) {
        nm_client_fail(client, "there is no signal %d", kill->signal);
    } else {
        nm_container_signal(container, kill->signal);
        nm_client_send_container(client, container, false);
    }
}

static void serve_wait(NmClient *client, const char *id)
{
    NmContainer *container = find_or_answer(client, id);

    if (container != NULL)
        await_end(client, container);
}

static void serve_drain(NmClient *client, const Nmd__Drain *drain)
{
    NmNode *node = client->control->node;

    if (!client->is_administrator) {
        nm_client_fail(client, "only root or the user that runs nmd can drain the node");
    } else if (node->leaves_containers) {
        nm_client_fail(client,
                       "nmd is stopping, and leaves its containers running (start it, and drain again)");
    } else {
        nm_node_drain(node, drain->has_timeout_ms ? MAX(drain->timeout_ms, 0) : -1);
        client->awaits_drain = !node->has_announced_stop;
        send_status(client, client->awaits_drain);
    }
}

static void serve(NmClient *client, const Nmd__Request *request)
{
    switch (request->body_case) {
    case NMD__REQUEST__BODY_RUN:
        nm_run_start(client, request->run);
        break;
    case NMD__REQUEST__BODY_SIGNAL:
        nm_run_signal(client, request->signal->number);
        break;
    case NMD__REQUEST__BODY_CONSUMED:
        nm_run_consume(client, request->consumed->bytes);
        break;
    case NMD__REQUEST__BODY_LIST:
        serve_list(client, request->list);
        break;
    case NMD__REQUEST__BODY_LOGS:
        serve_logs(client, request->logs->container);
        break;
    case NMD__REQUEST__BODY_KILL:
        serve_kill(client, request->kill);
        break;
    case NMD__REQUEST__BODY_WAIT:
        serve_wait(client, request->wait->container);
        break;
    case NMD__REQUEST__BODY_GET_STATUS:
        send_status(client, false);
        break;
    case NMD__REQUEST__BODY_DRAIN:
        serve_drain(client, request->drain);
        break;
    default:
        nm_client_fail(client, "nmd " VERSION " does not know this request");
    }
}

static bool must_wait(const NmClient *client, const Nmd__Request *request)
{
    return !client->is_known || (request->body_case == NMD__REQUEST__BODY_RUN &&
                                 client->control->node->phase == NM_PHASE_STARTING);
}

static void serve_queued(NmClient *client)
{
    while (client->requests.length > 0 && !must_wait(client, g_queue_peek_head(&client->requests))) {
        Nmd__Request *request = g_queue_pop_head(&client->requests);

        serve(client, request);
        nm_message_free(request);
    }
}

static void client_clear(void *data)
{
    NmClient *client = data;

    g_clear_pointer(&client->account, account_unref);
    g_free(client->refusal);
}

static void client_close(void *data)
{
    NmClient *client = data;

    nm_run_detach(client);
    g_clear_pointer(&client->channel, channel_free);
    g_queue_clear_full(&client->requests, nm_message_free);
    g_rc_box_release_full(client, client_clear);
}

static void on_close(Channel *, const GError *, void *data)
{
    NmClient *client = data;

    if (client->run != NULL)
        nm_container_stop(client->run, NM_EXIT_SIGTERM, "Container killed because its nmctl has gone.");
    g_queue_remove(&client->control->clients, client);
    client_close(client);
}

static void on_message(Channel *channel, const void *message, void *data)
{
    NmClient *client = data;
    bool is_flooding = client->requests.length >= MAX_QUEUED_REQUESTS ||
                       channel_get_unsent(channel) > CHANNEL_MAX_MESSAGE / 2;

    if (is_flooding)
        on_close(channel, NULL, client);
    else if (client->requests.length > 0 || must_wait(client, message))
        g_queue_push_tail(&client->requests, proto_copy(message));
    else
        serve(client, message);
}

/* A container must never give a peer more rights than it has. */
static void identify(void *data)
{
    NmClient *client = data;
    g_autoptr(GError) error = NULL;

    client->account = account_from_uid(client->uid, client->gid);
    if (client->is_administrator)
        return;
    g_autoptr(Account) runner = account_of_submitter(client->conf, client->account->name, &error);

    if (runner == NULL)
        client->refusal = g_strdup(error->message);
    else if (runner->uid != client->uid)
        client->refusal = g_strdup_printf(
            "this node runs containers as %s, so only that user and root can start one here (without --conf "
            "and HADOOP_CONF_DIR, nmctl brings up a node of your own)",
            runner->name);
}

static void on_identified(void *data)
{
    NmClient *client = data;

    client->is_known = true;
    serve_queued(client);
    g_rc_box_release_full(client, client_clear);
}

static bool has_too_many_connections(const NmControl *control, uid_t uid)
{
    unsigned count = 0;

    for (const GList *link = control->clients.head; link != NULL; link = link->next)
        count += ((const NmClient *)link->data)->uid == uid;
    return count >= MAX_CONNECTIONS_PER_USER;
}

static void on_connection(int fd, void *data)
{
    static const ChannelHandlers handlers = {&nmd__request__descriptor, on_message, on_close};
    NmControl *control = data;
    NmClient *client = g_rc_box_new0(NmClient);

    client->control = control;
    client->conf = control->node->conf;
    client->channel = channel_new(fd, &handlers, client);
    client->uid = channel_get_peer(client->channel)->uid;
    client->gid = channel_get_peer(client->channel)->gid;
    client->is_administrator = client->uid == 0 || client->uid == geteuid();
    if (!client->is_administrator && has_too_many_connections(control, client->uid)) {
        nm_client_fail(client, "one user can have at most %d connections to nmd", MAX_CONNECTIONS_PER_USER);
        client_close(client);
        return;
    }
    g_queue_push_tail(&control->clients, client);
    if (client->is_administrator && client->uid == control->node->account->uid) {
        client->account = account_ref(control->node->account);
        client->is_known = true;
    } else {
        pool_submit(control->node->pool, "accounts", 4, 0, identify, on_identified, g_rc_box_acquire(client));
    }
}

static void report_to_drainers(NmControl *control, bool more)
{
    for (const GList *link = control->clients.head; link != NULL; link = link->next) {
        NmClient *client = link->data;

        if (client->awaits_drain)
            send_status(client, more);
        client->awaits_drain = client->awaits_drain && more;
    }
}

static void on_node(void *state, NmNodeEvent event)
{
    NmControl *control = state;

    for (const GList *link = control->clients.head; link != NULL; link = link->next) {
        NmClient *client = link->data;

        serve_queued(client);
        if (event == NM_NODE_STOPPING && client->awaits_drain && control->node->leaves_containers) {
            client->awaits_drain = false;
            nm_client_fail(client, "nmd was stopped before the node had drained");
        }
    }
    if (event == NM_NODE_STOPPING)
        report_to_drainers(control, false);
}

static void on_application(void *state, NmApplication *, NmApplicationEvent event)
{
    if (event == NM_APPLICATION_ENDED)
        report_to_drainers(state, true);
}

static void remember(NmControl *control, const NmContainer *container)
{
    Nmd__Container *report = nm_report_container(container, false);
    g_autofree char *diagnostics = g_steal_pointer(&report->diagnostics);

    if (diagnostics != NULL)
        report->diagnostics =
            g_utf8_make_valid(diagnostics, MIN((gssize)strlen(diagnostics), HISTORY_DIAGNOSTICS_BYTES));
    g_queue_push_tail(&control->history, report);
    if (control->history.length > HISTORY_LENGTH)
        nm_message_free(g_queue_pop_head(&control->history));
}

static void on_container(void *state, NmContainer *container, NmContainerEvent event)
{
    NmControl *control = state;

    if (event == NM_CONTAINER_FORGOTTEN)
        remember(control, container);
    if (event != NM_CONTAINER_DONE)
        return;
    for (const GList *link = control->clients.head; link != NULL; link = link->next) {
        NmClient *client = link->data;

        if (client->run == container) {
            nm_run_detach(client);
            nm_client_send_container(client, container, false);
        }
        if (client->awaited == container) {
            client->awaited = NULL;
            nm_client_send_container(client, container, false);
        }
    }
    report_to_drainers(control, true);
}

static bool start(NmNode *node, void **state, GError **error)
{
    g_autofree char *path = layout_get_socket(node->conf, "nmd");
    int listener = channel_listen(path, error);

    if (listener < 0)
        return false;
    NmControl *control = g_new(NmControl, 1);

    *control = (NmControl){node, listener, channel_serve(listener, on_connection, control)};
    *state = control;
    return true;
}

static void stop(void *state)
{
    g_autofree NmControl *control = state;
    g_autofree char *path = layout_get_socket(control->node->conf, "nmd");

    g_source_remove(control->source);
    fd_clear(&control->listener);
    unlink(path);
    g_queue_clear_full(&control->clients, client_close);
    g_queue_clear_full(&control->history, nm_message_free);
}

const NmModule nm_control_module = {"control", start, stop, on_node, on_application, on_container};
