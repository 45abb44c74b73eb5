#include "nmd/core.h"

typedef enum {
    EVENT_INIT,
    EVENT_INITED,
    EVENT_INIT_FAILED, /* with the cause */
    EVENT_FINISH,
    EVENT_CONTAINERS_FINISHED,
    EVENT_CLEANED_UP,
    N_EVENTS
} Event;

static void handle(NmApplication *application, Event event, const void *argument)
{
    g_autoptr(GError) error = NULL;

    if (!machine_handle(&nm_application_machine, application->id, &application->state, (int)event,
                        application, (void *)argument, &error))
        g_warning("%s", error->message);
}

static void post(NmApplication *application, NmEventFunc func)
{
    nm_dispatcher_post(application->node->dispatcher, func, nm_application_ref(application), 0,
                       nm_application_unref);
}

static void tell_containers(NmApplication *application, NmContainerState state, NmEvent event,
                            const void *argument)
{
    for (GList *link = application->containers.head; link != NULL; link = link->next) {
        if (((NmContainer *)link->data)->state == (int)state)
            nm_container_handle(link->data, event, argument);
    }
}

static void fail_containers(NmApplication *application, NmContainerState state, const char *cause)
{
    g_autofree char *text =
        g_strdup_printf("Application %s initialization failed: %s", application->id, cause);

    tell_containers(application, state, NM_EVENT_RESOURCE_FAILED, text);
}

static void serve_data(void *object, int)
{
    NmApplication *application = object;

    for (size_t i = 0; i < application->record->n_service_data; i++) {
        const Nmd__ServiceData *entry = application->record->service_data[i];
        const NmService *service = nm_node_find_service(application->node, entry->name);

        if (service == NULL || service->on_data == NULL ||
            !g_hash_table_add(application->priv->served, (void *)service))
            continue;
        g_autoptr(GBytes) data = g_bytes_new(entry->data.data, entry->data.len);

        service->on_data(service->state, service->name, application, data);
    }
}

typedef struct {
    NmApplication *application;
    Account *account;
    GError *error;
} Lookup;

static void look_up(void *data)
{
    Lookup *lookup = data;

    lookup->account =
        account_of_submitter(lookup->application->node->conf, lookup->application->user, &lookup->error);
}

static void on_looked_up(void *data)
{
    g_autofree Lookup *lookup = data;

    if (lookup->account != NULL)
        handle(lookup->application, EVENT_INITED, lookup->account);
    else
        handle(lookup->application, EVENT_INIT_FAILED, lookup->error->message);
    g_clear_pointer(&lookup->account, account_unref);
    g_clear_error(&lookup->error);
    nm_application_unref(lookup->application);
}

static void find_account(void *object, void *)
{
    NmApplication *application = object;
    NmNode *node = application->node;

    if (application->record->account != NULL) {
        g_autoptr(Account) account = account_from_message(application->record->account);

        handle(application, EVENT_INITED, account);
    } else if (!node->settings.linux_executor) {
        handle(application, EVENT_INITED, node->account);
    } else {
        Lookup *lookup = g_new0(Lookup, 1);

        lookup->application = nm_application_ref(application);
        pool_submit(node->pool, "accounts", 4, 0, look_up, on_looked_up, lookup);
    }
}

static void start(void *object, void *account)
{
    NmApplication *application = object;
    Locfs__Account message = account_to_message(account);

    application->account = account_ref(account);
    application->priv->is_started = true;
    nm_message_replace(&application->record->account, &message.base);
    nm_records_save_application(application);
    nm_localizer_open(application);
    nm_node_announce_application(application, NM_APPLICATION_STARTED);
    post(application, serve_data);
    if (!application->record->finishing)
        tell_containers(application, NM_STATE_NEW, NM_EVENT_INIT, NULL);
}

/* The next container tries again. */
static void refuse_containers(void *object, void *cause)
{
    fail_containers(object, NM_STATE_NEW, cause);
}

static void kill_container(NmContainer *container)
{
    nm_container_stop(container, NM_EXIT_KILLED_AFTER_APP_COMPLETION,
                      nm_container_get_node(container)->phase == NM_PHASE_STOPPING
                          ? "Container killed on application-finish event: Application killed on shutdown"
                          : "Container killed on application-finish event: Application killed by "
                            "ResourceManager");
}

static void advance(void *object, int)
{
    NmApplication *application = object;
    const struct NmApplicationPrivate *priv = application->priv;

    if (priv->n_live > 0)
        return;
    if (application->standalone && !application->record->finishing)
        handle(application, EVENT_FINISH, NULL);
    else if (application->state == NM_APP_FINISHING_CONTAINERS_WAIT)
        handle(application, EVENT_CONTAINERS_FINISHED, NULL);
    else if (application->state == NM_APP_RESOURCES_CLEANINGUP && priv->is_closed && priv->n_holds == 0)
        handle(application, EVENT_CLEANED_UP, NULL);
}

static void kill_containers(void *object, void *)
{
    NmApplication *application = object;

    NM_SET(*application->record, finishing, true);
    nm_records_save_application(application);
    for (GList *link = application->containers.head; link != NULL; link = link->next)
        kill_container(link->data);
    post(application, advance);
}

static gboolean on_deletion_due(void *data)
{
    NmApplication *application = data;

    application->priv->deletion_source = 0;
    nm_localizer_close(application);
    return G_SOURCE_REMOVE;
}

void nm_application_hurry(NmApplication *application)
{
    if (application->priv->deletion_source != 0) {
        g_source_remove(application->priv->deletion_source);
        on_deletion_due(application);
    }
}

static void release(void *object, int)
{
    nm_application_release(object);
}

static void clean_up(void *object, void *)
{
    NmApplication *application = object;
    const NmNode *node = application->node;
    bool is_leaving = node->phase >= NM_PHASE_DRAINING && !node->leaves_containers;
    int64_t delay_s = is_leaving ? 0 : node->settings.deletion_delay_s;

    /* An `advance` that is already queued must not finish it before the modules have had their turn to hold
     * it. */
    nm_application_hold(application);
    if (application->priv->is_started)
        nm_node_announce_application(application, NM_APPLICATION_ENDED);
    post(application, release);
    if (!application->record->has_ended_ms) {
        NM_SET(*application->record, ended_ms, nm_now_ms());
        nm_records_save_application(application);
    }
    int64_t left_ms = delay_s < 0 ? G_MAXUINT : application->record->ended_ms + delay_s * 1000 - nm_now_ms();

    if (delay_s == 0 || left_ms <= 0)
        nm_localizer_close(application);
    else
        application->priv->deletion_source =
            g_timeout_add((guint)MIN(left_ms, G_MAXUINT), on_deletion_due, application);
}

static void leave_node(void *object, int)
{
    NmApplication *application = object;

    nm_records_delete_application(application);
    g_hash_table_remove(application->node->applications, application->id);
    nm_node_advance(application->node);
}

static void finish(void *object, void *)
{
    NmApplication *application = object;

    for (GList *link = application->containers.head; link != NULL; link = link->next)
        nm_container_forget(link->data);
    nm_node_announce_application(application, NM_APPLICATION_FINISHED);
    post(application, leave_node);
}

#define WAIT NM_APP_FINISHING_CONTAINERS_WAIT
#define CLEANING NM_APP_RESOURCES_CLEANINGUP
/* A name service can answer after the application has been told to finish. */
#define IGNORE_LATE_EVENTS(state)                             \
    [state][EVENT_INITED] = {state, machine_do_nothing},      \
    [state][EVENT_INIT_FAILED] = {state, machine_do_nothing}, \
    [state][EVENT_FINISH] = {state, machine_do_nothing}

static const Transition transitions[NM_APP_N_STATES][N_EVENTS] = {
    [NM_APP_NEW][EVENT_INIT] = {NM_APP_INITING, find_account},
    [NM_APP_NEW][EVENT_FINISH] = {WAIT, kill_containers},
    [NM_APP_INITING][EVENT_INITED] = {NM_APP_RUNNING, start},
    [NM_APP_INITING][EVENT_INIT_FAILED] = {NM_APP_NEW, refuse_containers},
    [NM_APP_INITING][EVENT_FINISH] = {WAIT, kill_containers},
    [NM_APP_RUNNING][EVENT_FINISH] = {WAIT, kill_containers},
    [WAIT][EVENT_CONTAINERS_FINISHED] = {CLEANING, clean_up},
    [CLEANING][EVENT_CLEANED_UP] = {NM_APP_FINISHED, finish},
    IGNORE_LATE_EVENTS(WAIT),
    IGNORE_LATE_EVENTS(CLEANING),
    IGNORE_LATE_EVENTS(NM_APP_FINISHED),
};

static const char *const state_names[NM_APP_N_STATES] = {
    "NEW", "INITING", "RUNNING", "FINISHING_CONTAINERS_WAIT", "APPLICATION_RESOURCES_CLEANINGUP", "FINISHED"};
static const char *const event_names[N_EVENTS] = {
    "INIT", "INITED", "INIT_FAILED", "FINISH", "CONTAINERS_FINISHED", "CLEANED_UP"};

const Machine nm_application_machine = {"Application", NM_APP_N_STATES, N_EVENTS,
                                        state_names,   event_names,     &transitions[0][0]};

const char *nm_application_get_state_name(const NmApplication *application)
{
    return state_names[application->state];
}

NmApplication *nm_application_new(NmNode *node, const Nmd__ApplicationRecord *record)
{
    NmApplication *application = g_rc_box_new0(NmApplication);

    application->node = node;
    application->record = proto_copy(&record->base);
    application->id = application->record->id;
    application->user = application->record->user;
    application->standalone = record->standalone;
    application->priv = g_new0(struct NmApplicationPrivate, 1);
    application->priv->serial = node->next_serial++;
    application->priv->served = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(node->applications, (void *)application->id, application);
    return application;
}

NmApplication *nm_application_ref(NmApplication *application)
{
    return g_rc_box_acquire(application);
}

static void application_clear(void *data)
{
    NmApplication *application = data;

    g_clear_handle_id(&application->priv->deletion_source, g_source_remove);
    g_hash_table_unref(application->priv->served);
    g_strfreev(application->priv->local_dirs);
    g_free(application->priv);
    account_unref(application->account);
    nm_message_free(application->record);
}

void nm_application_unref(void *application)
{
    g_rc_box_release_full(application, application_clear);
}

/* Returns whether the record changed. */
static bool keep_service_data(NmApplication *application, const Nmd__ServiceData *entry)
{
    Nmd__ApplicationRecord *record = application->record;
    size_t i = 0;

    while (i < record->n_service_data && !g_str_equal(record->service_data[i]->name, entry->name))
        i++;
    if (i == record->n_service_data) {
        record->service_data = g_renew(Nmd__ServiceData *, record->service_data, ++record->n_service_data);
        record->service_data[i] = NULL;
    } else if (record->service_data[i]->data.len == entry->data.len &&
               (entry->data.len == 0 ||
                memcmp(record->service_data[i]->data.data, entry->data.data, entry->data.len) == 0)) {
        return false;
    }
    nm_message_replace(&record->service_data[i], &entry->base);
    g_hash_table_remove(application->priv->served, nm_node_find_service(application->node, entry->name));
    return true;
}

void nm_application_admit(NmApplication *application, NmContainer *container)
{
    const Nmd__Context *context = container->start->context;
    bool changed = false;

    if (application->record->finishing) {
        kill_container(container);
        return;
    }
    for (size_t i = 0; i < context->n_service_data; i++)
        changed = keep_service_data(application, context->service_data[i]) || changed;
    if (changed)
        nm_records_save_application(application);
    if (application->state == NM_APP_NEW) {
        handle(application, EVENT_INIT, NULL);
    } else if (application->state == NM_APP_RUNNING) {
        if (application->priv->local_dirs == NULL && !application->priv->is_opening)
            nm_localizer_open(application);
        if (changed)
            post(application, serve_data);
        nm_container_handle(container, NM_EVENT_INIT, NULL);
    }
}

void nm_application_resume(NmApplication *application)
{
    bool was_finishing = application->record->finishing;

    for (GList *link = application->containers.head; link != NULL; link = link->next) {
        nm_node_announce_container(link->data, NM_CONTAINER_ADDED);
        nm_container_resume(link->data);
    }
    handle(application, EVENT_INIT, NULL);
    if (was_finishing)
        handle(application, EVENT_FINISH, NULL);
    post(application, advance);
}

void nm_application_on_container_done(NmApplication *application)
{
    application->priv->n_live--;
    post(application, advance);
}

void nm_application_on_opened(NmApplication *application, char **local_dirs, size_t n_dirs, const char *error)
{
    struct NmApplicationPrivate *priv = application->priv;

    priv->is_opening = false;
    g_clear_pointer(&priv->local_dirs, g_strfreev);
    if (error != NULL) {
        fail_containers(application, NM_STATE_LOCALIZING, error);
    } else {
        priv->local_dirs = g_new0(char *, n_dirs + 1);
        for (size_t i = 0; i < n_dirs; i++)
            priv->local_dirs[i] = g_strdup(local_dirs[i]);
    }
    for (GList *link = application->containers.head; link != NULL; link = link->next)
        nm_fetches_check(link->data);
    nm_scheduler_poke(application->node);
}

void nm_application_on_closed(NmApplication *application)
{
    application->priv->is_closed = true;
    post(application, advance);
}

void nm_application_finish(NmApplication *application)
{
    handle(application, EVENT_FINISH, NULL);
}

void nm_application_set_credentials(NmApplication *application, const void *credentials, size_t size)
{
    Nmd__ApplicationRecord *record = application->record;

    if (application->state == NM_APP_FINISHED || size == 0 ||
        (record->credentials_replaced && record->credentials.len == size &&
         memcmp(record->credentials.data, credentials, size) == 0))
        return;
    g_free(record->credentials.data);
    NM_SET(*record, credentials, ((ProtobufCBinaryData){size, g_memdup2(credentials, size)}));
    NM_SET(*record, credentials_replaced, true);
    nm_records_save_application(application);
    nm_localizer_set_credentials(application);
    nm_node_announce_application(application, NM_APPLICATION_CREDENTIALS);
}

void nm_application_hold(NmApplication *application)
{
    application->priv->n_holds++;
}

void nm_application_release(NmApplication *application)
{
    application->priv->n_holds--;
    post(application, advance);
}

char *nm_application_get_dir(const NmApplication *application, const char *local_dir, const char *container)
{
    return g_build_filename(local_dir, "usercache", application->user, "appcache", application->id, container,
                            NULL);
}
