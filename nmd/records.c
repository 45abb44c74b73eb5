/* Applications and containers in the recovery store. */
#include "nmd/core.h"

#define APPLICATION_PREFIX "core/application/"
#define CONTAINER_PREFIX "core/container/"

static void put(NmStore *store, const char *prefix, const char *id, const ProtobufCMessage *record)
{
    g_autofree char *key = g_strconcat(prefix, id, NULL);

    if (record == NULL) {
        nm_store_delete(store, key);
        return;
    }
    g_autoptr(GBytes) bytes = proto_pack(record);

    nm_store_put(store, key, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

void nm_records_save_application(const NmApplication *application)
{
    if (nm_store_is_enabled(application->node->store))
        put(application->node->store, APPLICATION_PREFIX, application->id, &application->record->base);
}

void nm_records_delete_application(const NmApplication *application)
{
    put(application->node->store, APPLICATION_PREFIX, application->id, NULL);
}

void nm_records_delete_container(const NmContainer *container)
{
    put(nm_container_get_node(container)->store, CONTAINER_PREFIX, container->id, NULL);
}

static Nmd__FetchRecord describe_fetch(const NmFetch *fetch)
{
    Nmd__FetchRecord record = NMD__FETCH_RECORD__INIT;

    record.link = fetch->link;
    record.index = fetch->index;
    record.generation = fetch->generation;
    record.path = fetch->state == NM_FETCH_READY ? fetch->path : NULL;
    record.error = fetch->error;
    record.resource_id = fetch->resource_id;
    record.source_bytes = fetch->source_bytes;
    record.cached = fetch->cached;
    record.requested_ms = fetch->requested_ms;
    record.ready_ms = fetch->ready_ms;
    return record;
}

static Nmd__ContainerRecord describe_container(const NmContainer *container)
{
    const struct NmContainerPrivate *priv = container->priv;
    Nmd__ContainerRecord record = NMD__CONTAINER_RECORD__INIT;

    record.start = container->start;
    record.state = (char *)nm_container_get_state_name(container);
    record.exit_status = container->exit_status;
    record.killed = container->killed;
    record.kill_status = priv->kill_status;
    record.diagnostics = container->diagnostics->str;
    record.requested_ms = container->timeline.requested_ms;
    record.localized_ms = container->timeline.localized_ms;
    record.launched_ms = container->timeline.launched_ms;
    record.ended_ms = container->timeline.ended_ms;
    record.work_dir = container->work_dir;
    record.log_dir = container->log_dir;
    record.launches = priv->launches;
    record.generation = priv->generation;
    record.next = priv->next;
    record.previous = priv->previous;
    record.next_previous = priv->next_previous;
    record.failures_ms = (int64_t *)(void *)priv->failures_ms->data;
    record.n_failures_ms = priv->failures_ms->len;
    return record;
}

void nm_records_save_container(const NmContainer *container)
{
    NmStore *store = nm_container_get_node(container)->store;

    if (!nm_store_is_enabled(store) || container->priv->is_forgotten)
        return;
    unsigned n_fetches = container->state == NM_STATE_DONE ? 0 : container->fetches->len;
    g_autofree Nmd__FetchRecord *fetches = g_new(Nmd__FetchRecord, n_fetches);
    g_autofree Nmd__FetchRecord **list = g_new(Nmd__FetchRecord *, n_fetches);
    Nmd__ContainerRecord record = describe_container(container);

    for (unsigned i = 0; i < n_fetches; i++) {
        fetches[i] = describe_fetch(container->fetches->pdata[i]);
        list[i] = &fetches[i];
    }
    record.fetches = list;
    record.n_fetches = n_fetches;
    put(store, CONTAINER_PREFIX, container->id, &record.base);
}

static void restore_fetch(NmContainer *container, Nmd__FetchRecord *record)
{
    NmFetch *fetch = g_new(NmFetch, 1);

    *fetch = (NmFetch){.link = g_steal_pointer(&record->link),
                       .error = g_strdup(record->error),
                       .resource_id = record->resource_id,
                       .path = g_strdup(record->path),
                       .source_bytes = record->source_bytes,
                       .cached = record->cached,
                       .requested_ms = record->requested_ms,
                       .ready_ms = record->ready_ms,
                       .index = record->index,
                       .generation = record->generation};
    if (fetch->error != NULL || fetch->path != NULL)
        fetch->state = fetch->error != NULL ? NM_FETCH_FAILED : NM_FETCH_READY;
    if (fetch->path != NULL && fetch->ready_ms <= container->timeline.localized_ms &&
        fetch->generation == 0 &&
        (container->held_up_by == NULL || fetch->ready_ms > container->held_up_by->ready_ms))
        container->held_up_by = fetch;
    container->priv->next_index = record->index + 1;
    g_ptr_array_add(container->fetches, fetch);
}

static int find_state(const char *name)
{
    int state = 0;

    while (state < NM_N_STATES && !g_str_equal(nm_container_machine.state_names[state], name))
        state++;
    return state;
}

static void restore_container(NmApplication *application, Nmd__ContainerRecord *record)
{
    NmContainer *container = nm_container_new(application, record->start);
    struct NmContainerPrivate *priv = container->priv;

    container->state = find_state(record->state);
    container->exit_status = record->exit_status;
    container->killed = record->killed;
    priv->kill_status = record->kill_status;
    g_string_assign(container->diagnostics, record->diagnostics);
    container->timeline =
        (NmTimeline){record->requested_ms, record->localized_ms, record->launched_ms, record->ended_ms};
    container->work_dir = g_strdup(record->work_dir);
    container->log_dir = g_strdup(record->log_dir);
    priv->launches = record->launches;
    priv->generation = record->generation;
    priv->next = g_steal_pointer(&record->next);
    priv->previous = g_steal_pointer(&record->previous);
    priv->next_previous = g_steal_pointer(&record->next_previous);
    g_array_append_vals(priv->failures_ms, record->failures_ms, (unsigned)record->n_failures_ms);
    for (size_t i = 0; i < record->n_fetches; i++)
        restore_fetch(container, record->fetches[i]);
}

typedef struct {
    NmStore *store;
    const ProtobufCMessageDescriptor *type;
    GPtrArray *records;
} Reading;

static void collect(const char *key, const void *value, size_t size, void *data)
{
    Reading *reading = data;
    ProtobufCMessage *record = protobuf_c_message_unpack(reading->type, NULL, size, value);

    if (record != NULL) {
        g_ptr_array_add(reading->records, record);
        return;
    }
    g_warning("dropping the malformed record %s from the recovery store", key);
    nm_store_delete(reading->store, key);
}

static GPtrArray *read_all(NmStore *store, const char *prefix, const ProtobufCMessageDescriptor *type)
{
    Reading reading = {store, type, g_ptr_array_new_with_free_func(nm_message_free)};

    nm_store_foreach(store, prefix, collect, &reading);
    return reading.records;
}

static int compare_requests(const void *a, const void *b)
{
    int64_t first = (*(Nmd__ContainerRecord *const *)a)->requested_ms;
    int64_t second = (*(Nmd__ContainerRecord *const *)b)->requested_ms;

    return (first > second) - (first < second);
}

void nm_records_load(NmNode *node)
{
    g_autoptr(GPtrArray) applications =
        read_all(node->store, APPLICATION_PREFIX, &nmd__application_record__descriptor);
    g_autoptr(GPtrArray) containers =
        read_all(node->store, CONTAINER_PREFIX, &nmd__container_record__descriptor);

    for (unsigned i = 0; i < applications->len; i++)
        nm_application_new(node, applications->pdata[i]);
    g_ptr_array_sort(containers, compare_requests);
    for (unsigned i = 0; i < containers->len; i++) {
        Nmd__ContainerRecord *record = containers->pdata[i];
        NmApplication *application = nm_node_find_application(node, record->start->application);

        if (application != NULL && find_state(record->state) < NM_N_STATES) {
            restore_container(application, record);
        } else {
            g_warning("%s: cannot be recovered from state %s", record->start->id, record->state);
            put(node->store, CONTAINER_PREFIX, record->start->id, NULL);
        }
    }
}
