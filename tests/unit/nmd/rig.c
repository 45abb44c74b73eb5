#include "tests/unit/nmd/rig.h"
#include <signal.h>
#include <unistd.h>

enum {
    PATIENCE_S = 60,
    TICK_MS = 2,
};

Rig rig;

static void on_service_data(void *state, const char *service, NmApplication *, GBytes *data)
{
    g_string_append_printf(state, "%s got %.*s\n", service, (int)g_bytes_get_size(data),
                           (const char *)g_bytes_get_data(data, NULL));
}

static bool start_observer(NmNode *node, void **state, GError **)
{
    g_autoptr(GBytes) metadata = g_bytes_new_static("port", 4);

    *state = rig.events;
    nm_node_add_service(node, "shuffle", metadata, on_service_data, rig.events);
    return true;
}

static void on_application(void *state, NmApplication *application, NmApplicationEvent event)
{
    static const char *const names[] = {"started", "credentials", "ended", "finished"};

    g_string_append_printf(state, "application %s\n", names[event]);
    if (event == NM_APPLICATION_ENDED && rig.holds_ended_applications)
        nm_application_hold(application);
}

static void on_container(void *state, NmContainer *container, NmContainerEvent event)
{
    static const char *const names[] = {"added", "localized", "launched", "updated", "done", "forgotten"};

    g_string_append_printf(state, "%s %s\n", container->id, names[event]);
}

static const NmModule observer = {"observer", start_observer, NULL, NULL, on_application, on_container};
static const NmModule *const modules[] = {&nm_log_monitor_module, &observer, NULL};

static void add_property(const char *prefix, const char *key, const char *value)
{
    g_string_append_printf(rig.site, "<property><name>%s%s</name><value>%s</value></property>", prefix, key,
                           value);
}

void rig_configure(const char *key, const char *value)
{
    add_property(NM_KEY, key, value);
}

int rig_set_up(void **state)
{
    if (scratch_set_up(state) != 0)
        return -1;
    g_autofree char *local_dirs = g_strjoin(",", scratch_path("local0"), scratch_path("local1"), NULL);
    g_autofree char *log_dirs = g_strjoin(",", scratch_path("logs0"), scratch_path("logs1"), NULL);
    g_auto(GStrv) local_list = g_strsplit(local_dirs, ",", -1);
    g_autoptr(Account) self = account_from_uid(geteuid(), getegid());

    (void)signal(SIGPIPE, SIG_IGN);
    /* A warning means an event that a table lacks, unless the test expects one. */
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    rig.holds_ended_applications = false;
    rig.site = g_string_new(NULL);
    rig.events = g_string_new(NULL);
    rig.locfs = scripted_locfs_new(scratch_path("state/locfs/socket"), local_list);
    add_property("", "nmd.user", self->name);
    rig_configure("local-dirs", local_dirs);
    rig_configure("log-dirs", log_dirs);
    rig_configure("recovery.dir", scratch_path("state"));
    rig_configure("recovery.enabled", "true");
    rig_configure("container-retry-minimum-interval-ms", "1");
    return 0;
}

void rig_boot(void)
{
    g_autofree char *site = g_strdup_printf("<configuration>%s</configuration>", rig.site->str);
    g_autoptr(GError) error = NULL;

    scratch_write("conf/yarn-site.xml", site);
    rig.conf = conf_load(scratch_path("conf"), NULL);
    g_string_truncate(rig.events, 0);
    g_string_truncate(rig.locfs->log, 0);
    rig.node = nm_node_new(rig.conf, nm_launcher_new(rig.argv, NULL), modules, &error);
    if (rig.node == NULL)
        fail_msg("%s", error->message);
    rig_await(nm_node_get_phase(rig.node) == NM_PHASE_RUNNING);
}

static gboolean take_pause(void *)
{
    g_usleep(TICK_MS * G_TIME_SPAN_MILLISECOND);
    return G_SOURCE_CONTINUE;
}

/* A real node exits now. Its pool's last callbacks must not run in the next one, so they are put off for
 * good. */
void rig_halt(void)
{
    g_clear_pointer(&rig.node, nm_node_free);
    scripted_locfs_disconnect(rig.locfs);
    for (guint id = g_idle_add(take_pause, NULL); id > rig.locfs->source; id--) {
        GSource *source = g_main_context_find_source_by_id(NULL, id);

        if (source != NULL)
            g_source_set_priority(source, G_MAXINT);
    }
    g_clear_pointer(&rig.conf, conf_free);
}

int rig_tear_down(void **state)
{
    if (rig.node != NULL) {
        nm_node_shut_down(rig.node, NULL);
        rig_await(rig.node->has_ended);
        rig_halt();
    }
    g_clear_pointer(&rig.locfs, scripted_locfs_free);
    g_string_free(rig.site, true);
    g_string_free(rig.events, true);
    return scratch_tear_down(state);
}

void rig_step(int64_t started_us, const char *condition)
{
    if (g_get_monotonic_time() - started_us > PATIENCE_S * G_TIME_SPAN_SECOND)
        fail_msg("gave up waiting for %s, after:\n%s", condition, rig.events->str);
    /* This is always ready, so sources that were put off never get their turn. */
    guint pause = g_idle_add_full(G_MAXINT - 1, take_pause, NULL, NULL);

    g_main_context_iteration(NULL, false);
    g_source_remove(pause);
}

Nmd__Context *rig_make_context(Job job)
{
    Locfs__Spec spec = LOCFS__SPEC__INIT;
    Nmd__Link link = NMD__LINK__INIT, *links = &link;
    Nmd__Variable variable = NMD__VARIABLE__INIT, *variables = &variable;
    Nmd__ServiceData data = NMD__SERVICE_DATA__INIT, *data_list = &data;
    Nmd__Context context = NMD__CONTEXT__INIT;

    spec.url = (char *)job.url;
    link.name = (char *)job.link;
    link.spec = &spec;
    variable.name = "T";
    variable.value = (char *)scratch_path("");
    data.name = "shuffle";
    data.data = (ProtobufCBinaryData){job.service_data != NULL ? strlen(job.service_data) : 0,
                                      (uint8_t *)job.service_data};
    context.links = &links;
    context.n_links = job.link != NULL;
    context.env = &variables;
    context.n_env = 1;
    context.commands = (char **)&job.command;
    context.n_commands = job.command != NULL;
    context.service_data = &data_list;
    context.n_service_data = job.service_data != NULL;
    context.retry = job.retry;
    return proto_copy(&context.base);
}

NmContainer *rig_try_start(const char *id, Job job, GError **error)
{
    Nmd__Allocation allocation = NMD__ALLOCATION__INIT;
    Nmd__Start start = NMD__START__INIT;

    allocation.memory_mb = job.memory_mb;
    NM_SET(allocation, opportunistic, job.opportunistic);
    start.id = (char *)id;
    start.application = APPLICATION;
    start.user = "alice";
    start.allocation = &allocation;
    start.context = rig_make_context(job);
    NmContainer *container = nm_node_start_container(rig.node, &start, error);

    nm_message_free(start.context);
    return container;
}

NmContainer *rig_start(const char *id, Job job)
{
    NmContainer *container = rig_try_start(id, job, NULL);

    assert_non_null(container);
    return container;
}

NmContainer *rig_find(const char *id)
{
    NmContainer *container = nm_node_find_container(rig.node, id);

    assert_non_null(container);
    return container;
}

int rig_wait(const char *id)
{
    rig_await(rig_find(id)->state == NM_STATE_DONE);
    return rig_find(id)->exit_status;
}

void rig_await_file(const char *name, const char *text)
{
    rig_await(g_str_equal(scratch_read(name), text));
}
