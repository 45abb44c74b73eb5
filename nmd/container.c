/* The container object, and the requests that modules make of it. */
#include "nmd/core.h"

NmContainer *nm_container_new(NmApplication *application, const Nmd__Start *start)
{
    NmContainer *container = g_rc_box_new0(NmContainer);
    struct NmContainerPrivate *priv = g_new0(struct NmContainerPrivate, 1);
    Nmd__Start shallow = *start;
    Nmd__Context context = *start->context;

    context.n_links = 0;
    shallow.context = &context;
    shallow.has_system_credentials = false;
    container->start = proto_copy(&shallow.base);
    container->id = container->start->id;
    container->user = container->start->user;
    container->application = nm_application_ref(application);
    container->exit_status = NM_EXIT_INVALID;
    container->diagnostics = g_string_new(NULL);
    container->fetches = g_ptr_array_new_with_free_func(nm_fetch_free);
    container->priv = priv;
    priv->serial = application->node->next_serial++;
    priv->failures_ms = g_array_new(false, false, sizeof(int64_t));
    priv->in_application.data = priv->in_scheduler.data = container;
    g_queue_push_tail_link(&application->containers, &priv->in_application);
    application->priv->n_live++;
    g_hash_table_insert(application->node->containers, (void *)container->id, container);
    return container;
}

NmContainer *nm_container_ref(NmContainer *container)
{
    return g_rc_box_acquire(container);
}

static void container_clear(void *data)
{
    NmContainer *container = data;
    struct NmContainerPrivate *priv = container->priv;

    g_clear_handle_id(&priv->retry_source, g_source_remove);
    nm_message_free(priv->next);
    nm_message_free(priv->previous);
    nm_message_free(priv->next_previous);
    g_array_unref(priv->failures_ms);
    g_free(priv);
    nm_application_unref(container->application);
    nm_message_free(container->start);
    g_string_free(container->diagnostics, true);
    g_ptr_array_unref(container->fetches);
    g_free(container->work_dir);
    g_free(container->log_dir);
}

void nm_container_unref(void *container)
{
    g_rc_box_release_full(container, container_clear);
}

NmNode *nm_container_get_node(const NmContainer *container)
{
    return container->application->node;
}

const char *nm_container_get_state_name(const NmContainer *container)
{
    return nm_container_machine.state_names[container->state];
}

void nm_container_note(NmContainer *container, const char *format, ...)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *stamp = g_date_time_format(now, "%F %T");
    GString *diagnostics = container->diagnostics;
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = g_utf8_make_valid(raw, -1);

    g_string_append_printf(diagnostics, "[%s.%03d]%s\n", stamp, g_date_time_get_microsecond(now) / 1000,
                           text);
    int64_t excess =
        g_utf8_strlen(diagnostics->str, -1) - nm_container_get_node(container)->settings.max_diagnostics;

    if (excess > 0)
        g_string_erase(diagnostics, 0, g_utf8_offset_to_pointer(diagnostics->str, excess) - diagnostics->str);
}

void nm_container_warn(NmContainer *container, const char *warning)
{
    const NmWatcher *watcher = &container->priv->watcher;

    g_message("%s: %s", container->id, warning);
    if (watcher->on_warning != NULL)
        watcher->on_warning(watcher->data, warning);
}

void nm_container_stop(NmContainer *container, int status, const char *diagnostics)
{
    NmKill kill = {status, diagnostics};

    nm_container_handle(container, NM_EVENT_KILL, &kill);
}

void nm_container_signal(NmContainer *container, int number)
{
    Nmd__Command command = NMD__COMMAND__INIT;

    NM_SET(command, signal, number);
    if (container->priv->process != NULL)
        nm_process_send(container->priv->process, &command);
}

void nm_container_consume(NmContainer *container, size_t bytes)
{
    Nmd__Command command = NMD__COMMAND__INIT;

    NM_SET(command, consumed, (uint32_t)bytes);
    if (container->priv->process != NULL && !nm_process_awaits_launch(container->priv->process))
        nm_process_send(container->priv->process, &command);
}

bool nm_container_update(NmContainer *container, const Nmd__Allocation *allocation, GError **error)
{
    int current = container->start->allocation->version;

    if (allocation->version <= current)
        return error_set(error, NODE_ERROR_INVALID,
                         "Container %s has update version [%d] >= requested version [%d]", container->id,
                         current, allocation->version);
    if (!nm_allocation_check(allocation, error))
        return false;
    nm_message_replace(&container->start->allocation, &allocation->base);
    nm_records_save_container(container);
    nm_scheduler_on_update(container);
    nm_execution_apply_limits(container);
    nm_node_announce_container(container, NM_CONTAINER_UPDATED);
    return true;
}

static bool check_running(const NmContainer *container, const char *operation, GError **error)
{
    bool is_opportunistic = container->start->allocation->opportunistic;

    return (container->state == NM_STATE_RUNNING && !is_opportunistic) ||
           error_set(error, NODE_ERROR_INVALID,
                     "Cannot perform %s on [%s]. Current state is [%s, isReInitializing=%s]. Container "
                     "Execution Type is [%s].",
                     operation, container->id, nm_container_get_state_name(container),
                     container->priv->next != NULL ? "true" : "false",
                     is_opportunistic ? "OPPORTUNISTIC" : "GUARANTEED");
}

bool nm_container_localize(NmContainer *container, Nmd__Link *const *links, size_t n_links, GError **error)
{
    if (!check_running(container, "LOCALIZE", error) ||
        !nm_links_check_room(container, links, n_links, error))
        return false;
    nm_localizer_acquire(container, nm_fetches_add(container, links, n_links, 0));
    nm_records_save_container(container);
    return true;
}

static Nmd__Version *version_new(const Nmd__Context *context, unsigned generation)
{
    Nmd__Version version = NMD__VERSION__INIT;

    version.context = (Nmd__Context *)context;
    version.generation = generation;
    return proto_copy(&version.base);
}

static Nmd__Version *copy_current_version(const NmContainer *container)
{
    return version_new(container->start->context, container->priv->generation);
}

/* Takes both versions. */
static void change_version(NmContainer *container, Nmd__Version *next, Nmd__Version *fallback,
                           const char *note)
{
    container->priv->next = next;
    container->priv->next_previous = fallback;
    nm_container_note(container, "%s", note);
    nm_container_handle(container, NM_EVENT_REINITIALIZE, NULL);
}

bool nm_container_reinitialize(NmContainer *container, const Nmd__Context *context, bool auto_commit,
                               GError **error)
{
    unsigned generation = container->priv->generation + 1;
    Nmd__Context shallow = *context;

    if (!check_running(container, "RE_INIT", error) || !nm_context_check(context, error) ||
        !nm_links_check_room(container, context->links, context->n_links, error))
        return false;
    /* As on stock, a container keeps the credentials that it was started with. */
    shallow.has_credentials = container->start->context->has_credentials;
    shallow.credentials = container->start->context->credentials;
    shallow.n_links = 0;
    nm_localizer_acquire(container, nm_fetches_add(container, context->links, context->n_links, generation));
    change_version(container, version_new(&shallow, generation),
                   auto_commit ? NULL : copy_current_version(container), "Container will be Re-initialized.");
    return true;
}

bool nm_container_restart(NmContainer *container, GError **error)
{
    const Nmd__Version *previous = container->priv->previous;

    if (!check_running(container, "RE_INIT", error))
        return false;
    change_version(container, copy_current_version(container),
                   previous != NULL ? proto_copy(&previous->base) : NULL, "Container will be Restarted.");
    return true;
}

bool nm_container_rollback(NmContainer *container, GError **error)
{
    if (!check_running(container, "ROLLBACK", error))
        return false;
    if (container->priv->previous == NULL)
        return error_set(error, NODE_ERROR_INVALID, "Nothing to rollback to !!");
    change_version(container, g_steal_pointer(&container->priv->previous), NULL,
                   "Container upgrade will be Rolled-back.");
    return true;
}

bool nm_container_commit(NmContainer *container, GError **error)
{
    if (!check_running(container, "COMMIT", error))
        return false;
    if (container->priv->previous == NULL)
        return error_set(error, NODE_ERROR_INVALID, "Nothing to Commit !!");
    NM_CLEAR_MESSAGE(&container->priv->previous);
    nm_records_save_container(container);
    return true;
}

static void leave_node(void *object, int)
{
    NmContainer *container = object;

    g_queue_unlink(&container->application->containers, &container->priv->in_application);
    g_hash_table_remove(nm_container_get_node(container)->containers, container->id);
}

void nm_container_forget(NmContainer *container)
{
    if (container->state != NM_STATE_DONE || container->priv->is_forgotten)
        return;
    container->priv->is_forgotten = true;
    nm_records_delete_container(container);
    nm_node_announce_container(container, NM_CONTAINER_FORGOTTEN);
    nm_dispatcher_post(nm_container_get_node(container)->dispatcher, leave_node, nm_container_ref(container),
                       0, nm_container_unref);
}
