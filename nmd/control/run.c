/* `nmctl run`: a container in an application of its own, watched by the connection that asked for it. */
#include "nmd/control/client.h"
#include <signal.h>

enum {
    SIGNAL_STATUS = 128
};

static void forward_output(void *data, const Nmd__Report *report)
{
    NmClient *client = data;
    Nmd__Reply reply = NMD__REPLY__INIT;

    NM_SET(reply, more, true);
    reply.has_out = report->has_out;
    reply.out = report->out;
    reply.has_err = report->has_err;
    reply.err = report->err;
    client->unconsumed_bytes += report->out.len + report->err.len;
    nm_client_send(client, &reply);
}

static void forward_warning(void *data, const char *warning)
{
    Nmd__Reply reply = NMD__REPLY__INIT;

    NM_SET(reply, more, true);
    reply.warning = (char *)warning;
    nm_client_send(data, &reply);
}

static bool check(const NmClient *client, const Nmd__Run *run, GError **error)
{
    if (client->refusal != NULL)
        return error_set(error, NODE_ERROR_DENIED, "%s", client->refusal);
    if (run->user != NULL && !client->is_administrator && !g_str_equal(run->user, client->account->name))
        return error_set(error, NODE_ERROR_DENIED,
                         "only an administrator can run a container for another user");
    if (client->has_run)
        return error_set(error, NODE_ERROR_INVALID, "a connection can run only one container");
    if (run->n_argv == 0)
        return error_set(error, NODE_ERROR_INVALID, "there is no command to run");
    for (size_t i = 0; i < run->n_env; i++) {
        const char *name = run->env[i]->name;

        if (name[0] == '\0' || nm_shell_name_length(name) != strlen(name))
            return error_set(error, NODE_ERROR_INVALID, "\"%s\" cannot name a variable", name);
    }
    return true;
}

/* The ids have YARN's form, with nmd's start in place of the ResourceManager's. */
static NmContainer *start_container(NmClient *client, const Nmd__Run *run, GError **error)
{
    NmControl *control = client->control;
    g_autofree char *number =
        g_strdup_printf("%" G_GINT64_FORMAT "_%04u", control->node->identity.started_ms, ++control->n_runs);
    g_autofree char *application = g_strconcat("application_", number, NULL);
    g_autofree char *id = g_strconcat("container_", number, "_01_000001", NULL);
    Locfs__Account requester = account_to_message(client->account);
    Nmd__Allocation allocation = NMD__ALLOCATION__INIT;
    Nmd__Context context = NMD__CONTEXT__INIT;
    Nmd__Start start = NMD__START__INIT;

    allocation.memory_mb = run->memory_mb;
    allocation.vcores = run->vcores;
    context.links = run->links;
    context.n_links = run->n_links;
    context.env = run->env;
    context.n_env = run->n_env;
    context.commands = run->argv;
    context.n_commands = run->n_argv;
    context.has_credentials = run->has_credentials;
    context.credentials = run->credentials;
    start.id = id;
    start.application = application;
    start.user = run->user != NULL ? run->user : client->account->name;
    start.allocation = &allocation;
    start.context = &context;
    start.requester = &requester;
    return nm_node_start_container(control->node, &start, error);
}

void nm_run_start(NmClient *client, const Nmd__Run *run)
{
    g_autoptr(GError) error = NULL;
    NmContainer *container = check(client, run, &error) ? start_container(client, run, &error) : NULL;

    if (container == NULL) {
        nm_client_fail(client, "%s", error->message);
        return;
    }
    client->has_run = true;
    client->run = container;
    container->priv->watcher = (NmWatcher){forward_output, forward_warning, client};
    nm_client_send_container(client, container, true);
}

void nm_run_signal(NmClient *client, int number)
{
    if (client->run == NULL || number <= 0 || number >= NSIG)
        return;
    if (client->run->priv->process != NULL)
        nm_container_signal(client->run, number);
    else
        nm_container_stop(client->run, SIGNAL_STATUS + number, "Container killed by a signal to nmctl.");
}

void nm_run_consume(NmClient *client, size_t bytes)
{
    bytes = MIN(bytes, client->unconsumed_bytes);
    client->unconsumed_bytes -= bytes;
    if (client->run != NULL)
        nm_container_consume(client->run, bytes);
}

void nm_run_detach(NmClient *client)
{
    if (client->run == NULL)
        return;
    client->run->priv->watcher = (NmWatcher){};
    nm_container_consume(client->run, client->unconsumed_bytes);
    client->run = NULL;
}
