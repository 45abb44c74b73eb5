/* The life of a container. An action that has a choice to make ends by raising the event for it. */
#include "nmd/core.h"

void nm_container_handle(NmContainer *container, NmEvent event, const void *argument)
{
    g_autoptr(GError) error = NULL;

    if (!machine_handle(&nm_container_machine, container->id, &container->state, (int)event, container,
                        (void *)argument, &error))
        g_warning("%s", error->message);
}

static bool is_signal_status(int code)
{
    return code == NM_EXIT_SIGKILL || code == NM_EXIT_SIGTERM;
}

void nm_container_handle_exit(NmContainer *container, const Nmd__Exit *exit)
{
    if (exit == NULL)
        nm_container_handle(container, NM_EVENT_NEVER_RAN, NULL);
    else if (exit->code == 0)
        nm_container_handle(container, NM_EVENT_SUCCEEDED, exit);
    else if (is_signal_status(exit->code) || exit->has_oom_bytes)
        nm_container_handle(container, NM_EVENT_SIGNALLED, exit);
    else
        nm_container_handle(container, NM_EVENT_FAILED, exit);
}

static void drop_secrets(NmContainer *container)
{
    Nmd__Context bare = NMD__CONTEXT__INIT;

    bare.commands = container->start->context->commands;
    bare.n_commands = container->start->context->n_commands;
    nm_message_replace(&container->start->context, &bare.base);
    NM_CLEAR_MESSAGE(&container->priv->next);
    NM_CLEAR_MESSAGE(&container->priv->previous);
    NM_CLEAR_MESSAGE(&container->priv->next_previous);
}

static void leave_work(NmContainer *container)
{
    nm_execution_clean_up(container);
    nm_node_announce_container(container, NM_CONTAINER_DONE);
    nm_application_on_container_done(container->application);
}

static void end(NmContainer *container, int status)
{
    g_message("%s: ended with status %d", container->id, status);
    container->exit_status = status;
    container->timeline.ended_ms = nm_now_ms();
    container->usage = (NmUsage){};
    g_clear_handle_id(&container->priv->retry_source, g_source_remove);
    drop_secrets(container);
    nm_scheduler_remove(container);
    nm_localizer_release(container);
    nm_records_save_container(container);
    leave_work(container);
}

static void request_resources(void *object, void *)
{
    nm_localizer_acquire(object, 0);
    nm_fetches_await(object);
}

static void enqueue(void *object, void *)
{
    NmContainer *container = object;

    if (container->timeline.localized_ms == 0) {
        container->timeline.localized_ms = nm_now_ms();
        nm_node_announce_container(container, NM_CONTAINER_LOCALIZED);
    }
    nm_scheduler_add(container);
}

static void launch(void *object, void *)
{
    nm_execution_start(object);
}

static void end_without_resource(void *object, void *cause)
{
    nm_container_note(object, "%s", (const char *)cause);
    end(object, NM_EXIT_INVALID);
}

static void note_kill(NmContainer *container, const NmKill *kill)
{
    container->killed = true;
    container->priv->kill_status = kill->status;
    if (kill->diagnostics != NULL)
        nm_container_note(container, "%s", kill->diagnostics);
}

static void end_before_launch(void *object, void *argument)
{
    const NmKill *kill = argument;

    note_kill(object, kill);
    nm_container_note(object, "Container is killed before being launched.");
    end(object, kill->status);
}

static void terminate(void *object, void *)
{
    nm_records_save_container(object);
    nm_execution_terminate(object);
}

static void begin_kill(void *object, void *kill)
{
    note_kill(object, kill);
    terminate(object, NULL);
}

/* The job could swallow the read error and go on, so nothing that it does from now on counts. */
static void kill_for_lost_resource(void *object, void *cause)
{
    NmContainer *container = object;

    container->killed = false;
    container->priv->kill_status = NM_EXIT_INVALID;
    nm_container_note(container, "%s", (const char *)cause);
    nm_records_save_container(container);
    nm_execution_kill(container);
}

static void end_with_success(void *object, void *)
{
    end(object, 0);
}

static void note_failure(NmContainer *container, const Nmd__Exit *exit)
{
    if (exit->error != NULL) {
        nm_container_note(container, "%s", exit->error);
    } else {
        nm_container_note(container, "Exception from container-launch.\nContainer id: %s\nExit code: %d\n",
                          container->id, exit->code);
        nm_container_note(container, "Container exited with a non-zero exit code %d. %s", exit->code,
                          exit->log_tails != NULL ? exit->log_tails : "");
    }
}

static void note_signal(NmContainer *container, int code)
{
    nm_container_note(container, "Container killed on request. Exit code is %d", code);
    nm_container_note(container, "Container exited with a non-zero exit code %d. ", code);
}

static void end_by_signal(void *object, void *argument)
{
    NmContainer *container = object;
    const Nmd__Exit *exit = argument;

    if (exit->has_oom_bytes) {
        NmUsage usage = {exit->oom_bytes, MAX(container->usage.virtual_bytes, exit->oom_bytes)};
        g_autofree char *text = nm_monitor_describe_excess(container, &usage, false);
        NmKill kill = {NM_EXIT_OVER_PHYSICAL_MEMORY, text};

        note_kill(container, &kill);
        end(container, kill.status);
        return;
    }
    note_signal(container, exit->code);
    nm_container_note(container, "Killed by external signal");
    end(container, exit->code);
}

/* A code of the process's own stands, unless a resource was lost. */
static void end_after_kill(void *object, void *argument)
{
    NmContainer *container = object;
    const Nmd__Exit *exit = argument;
    int status = container->priv->kill_status;

    if (exit == NULL || status == NM_EXIT_INVALID || exit->error != NULL) {
        end(container, status);
    } else if (is_signal_status(exit->code)) {
        note_signal(container, exit->code);
        end(container, status);
    } else {
        if (exit->code != 0)
            note_failure(container, exit);
        container->killed = false;
        end(container, exit->code);
    }
}

static void await_new_resources(void *object, void *)
{
    nm_records_save_container(object);
    nm_fetches_await(object);
}

static void drop_next_version(NmContainer *container)
{
    NM_CLEAR_MESSAGE(&container->priv->next);
    NM_CLEAR_MESSAGE(&container->priv->next_previous);
    nm_fetches_drop_newer(container, container->priv->generation);
}

static void abort_reinitialization(void *object, void *cause)
{
    nm_container_note(object, "Container aborting re-initialization.. %s", (const char *)cause);
    drop_next_version(object);
    nm_records_save_container(object);
}

static void enqueue_again(void *object, void *)
{
    drop_next_version(object);
    nm_records_save_container(object);
    nm_scheduler_add(object);
}

static void switch_version(void *object, void *)
{
    NmContainer *container = object;
    struct NmContainerPrivate *priv = container->priv;

    nm_message_replace(&container->start->context, &priv->next->context->base);
    priv->generation = priv->next->generation;
    nm_message_free(priv->previous);
    priv->previous = g_steal_pointer(&priv->next_previous);
    g_array_set_size(priv->failures_ms, 0);
    enqueue_again(container, NULL);
}

static bool is_retried_code(const Nmd__Retry *retry, int code)
{
    for (size_t i = 0; i < retry->n_codes; i++) {
        if (retry->codes[i] == code)
            return true;
    }
    return !retry->listed_only;
}

static bool take_retry(NmContainer *container, int code)
{
    const Nmd__Retry *retry = container->start->context->retry;
    GArray *failures = container->priv->failures_ms;
    int64_t now_ms = nm_now_ms();

    if (retry == NULL || !is_retried_code(retry, code))
        return false;
    if (retry->max_retries == -1)
        return true;
    while (retry->window_ms > 0 && failures->len > 0 &&
           now_ms - g_array_index(failures, int64_t, 0) > retry->window_ms)
        g_array_remove_index(failures, 0);
    g_array_append_val(failures, now_ms);
    return (int64_t)failures->len <= retry->max_retries;
}

static void judge_failure(void *object, void *argument)
{
    NmContainer *container = object;
    const Nmd__Exit *exit = argument;

    drop_next_version(container);
    if (container->start->context->retry != NULL)
        nm_container_note(container, "Diagnostic message from attempt : ");
    note_failure(container, exit);
    if (take_retry(container, exit->code))
        nm_container_handle(container, NM_EVENT_RETRY, NULL);
    else if (container->priv->previous != NULL)
        nm_container_handle(container, NM_EVENT_ROLL_BACK, NULL);
    else
        nm_container_handle(container, NM_EVENT_GIVE_UP, exit);
}

static gboolean on_retry_due(void *data)
{
    NmContainer *container = data;

    container->priv->retry_source = 0;
    nm_container_handle(container, NM_EVENT_RETRY, NULL);
    return G_SOURCE_REMOVE;
}

static void await_retry(void *object, void *)
{
    NmContainer *container = object;
    int64_t delay_ms = MAX(container->start->context->retry->interval_ms,
                           nm_container_get_node(container)->settings.min_retry_interval_ms);

    container->priv->retry_source = g_timeout_add((guint)delay_ms, on_retry_due, container);
    nm_records_save_container(container);
}

static void roll_back(void *object, void *)
{
    NmContainer *container = object;

    nm_container_note(container, "Container Re-init Auto Rolled-Back.");
    container->priv->next = g_steal_pointer(&container->priv->previous);
    switch_version(container, NULL);
}

static void end_with_failure(void *object, void *exit)
{
    end(object, ((const Nmd__Exit *)exit)->code);
}

/* clang-format off */
#define AWAITING_KILL NM_STATE_REINITIALIZING_AWAITING_KILL

#define WITHOUT_PROCESS                                                      \
    [NM_EVENT_KILL]          = {NM_STATE_DONE, end_before_launch},           \
    [NM_EVENT_RESOURCE_LOST] = {NM_STATE_DONE, end_without_resource}

#define WITH_PROCESS                                                         \
    [NM_EVENT_KILL]          = {NM_STATE_KILLING, begin_kill},               \
    [NM_EVENT_RESOURCE_LOST] = {NM_STATE_KILLING, kill_for_lost_resource}

/* NEVER_RAN: nmd was restarted between storing a launch and making it. */
#define ON_OWN_EXIT                                                          \
    [NM_EVENT_SUCCEEDED]     = {NM_STATE_DONE, end_with_success},            \
    [NM_EVENT_FAILED]        = {NM_STATE_EXITED_WITH_FAILURE, judge_failure},\
    [NM_EVENT_SIGNALLED]     = {NM_STATE_DONE, end_by_signal},               \
    [NM_EVENT_NEVER_RAN]     = {NM_STATE_SCHEDULED, enqueue_again}

#define ON_ANY_EXIT(state, action)                                           \
    [NM_EVENT_SUCCEEDED]     = {state, action},                              \
    [NM_EVENT_FAILED]        = {state, action},                              \
    [NM_EVENT_SIGNALLED]     = {state, action},                              \
    [NM_EVENT_NEVER_RAN]     = {state, action}

static const Transition transitions[NM_N_STATES][NM_N_EVENTS] = {
    [NM_STATE_NEW] = {
        [NM_EVENT_INIT]            = {NM_STATE_LOCALIZING, request_resources},
        [NM_EVENT_RESOURCE_FAILED] = {NM_STATE_DONE, end_without_resource},
        WITHOUT_PROCESS},
    [NM_STATE_LOCALIZING] = {
        [NM_EVENT_LOCALIZED]       = {NM_STATE_SCHEDULED, enqueue},
        [NM_EVENT_RESOURCE_FAILED] = {NM_STATE_DONE, end_without_resource},
        WITHOUT_PROCESS},
    [NM_STATE_SCHEDULED] = {
        [NM_EVENT_LAUNCH]          = {NM_STATE_RUNNING, launch},
        WITHOUT_PROCESS},
    [NM_STATE_RUNNING] = {
        [NM_EVENT_REINITIALIZE]    = {NM_STATE_REINITIALIZING, await_new_resources},
        WITH_PROCESS, ON_OWN_EXIT},
    [NM_STATE_RELAUNCHING] = {
        [NM_EVENT_RETRY]           = {NM_STATE_SCHEDULED, enqueue_again},
        WITHOUT_PROCESS},
    [NM_STATE_REINITIALIZING] = {
        [NM_EVENT_LOCALIZED]       = {AWAITING_KILL, terminate},
        [NM_EVENT_RESOURCE_FAILED] = {NM_STATE_RUNNING, abort_reinitialization},
        WITH_PROCESS, ON_OWN_EXIT},
    [AWAITING_KILL] = {
        WITH_PROCESS, ON_ANY_EXIT(NM_STATE_SCHEDULED, switch_version)},
    [NM_STATE_KILLING] = {
        [NM_EVENT_KILL]            = {NM_STATE_KILLING, machine_do_nothing},
        [NM_EVENT_RESOURCE_LOST]   = {NM_STATE_KILLING, kill_for_lost_resource},
        ON_ANY_EXIT(NM_STATE_DONE, end_after_kill)},
    [NM_STATE_EXITED_WITH_FAILURE] = {
        [NM_EVENT_RETRY]           = {NM_STATE_RELAUNCHING, await_retry},
        [NM_EVENT_ROLL_BACK]       = {NM_STATE_SCHEDULED, roll_back},
        [NM_EVENT_GIVE_UP]         = {NM_STATE_DONE, end_with_failure}},
    [NM_STATE_DONE] = {
        [NM_EVENT_KILL]            = {NM_STATE_DONE, machine_do_nothing},
        [NM_EVENT_RESOURCE_LOST]   = {NM_STATE_DONE, machine_do_nothing}},
};

static const char *const state_names[NM_N_STATES] = {
    "NEW", "LOCALIZING", "SCHEDULED", "RUNNING", "RELAUNCHING", "REINITIALIZING",
    "REINITIALIZING_AWAITING_KILL", "KILLING", "EXITED_WITH_FAILURE", "DONE"};

static const char *const event_names[NM_N_EVENTS] = {
    "INIT", "LOCALIZED", "RESOURCE_FAILED", "RESOURCE_LOST", "LAUNCH", "SUCCEEDED", "FAILED", "SIGNALLED",
    "NEVER_RAN", "KILL", "REINITIALIZE", "RETRY", "ROLL_BACK", "GIVE_UP"};
/* clang-format on */

const Machine nm_container_machine = {"Container", NM_N_STATES, NM_N_EVENTS,
                                      state_names, event_names, &transitions[0][0]};

static void resume_process(NmContainer *container)
{
    nm_execution_adopt(container);
    if (container->state == NM_STATE_REINITIALIZING)
        nm_fetches_await(container);
    else if (container->state == NM_STATE_KILLING && container->priv->kill_status == NM_EXIT_INVALID)
        nm_execution_kill(container);
    else if (container->state != NM_STATE_RUNNING)
        nm_execution_terminate(container);
}

void nm_container_resume(NmContainer *container)
{
    if (container->state == NM_STATE_DONE) {
        leave_work(container);
    } else if (nm_container_get_node(container)->has_rebooted) {
        /* The record may lack the last seconds, so even a container that looks new may have run. */
        container->state = NM_STATE_DONE;
        nm_container_note(container, "The container was lost when the machine restarted.");
        end(container, container->killed ? container->priv->kill_status : NM_EXIT_LOST);
    } else if (container->priv->launches == 0) {
        container->state = NM_STATE_NEW;
    } else {
        nm_localizer_acquire(container, 0);
        nm_scheduler_restore(container);
        if (container->state == NM_STATE_SCHEDULED)
            nm_scheduler_add(container);
        else if (container->state == NM_STATE_RELAUNCHING)
            await_retry(container, NULL);
        else
            resume_process(container);
    }
}
