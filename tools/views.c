#include "tools/views.h"
#include "common/fd.h"
#include "tools/record.h"
#include "tools/text.h"
#include <inttypes.h>

unsigned view_get_percent_fetched(const Locfs__Resource *resource)
{
    if (resource->source_bytes == 0)
        return g_str_equal(resource->state, "LOCALIZED") ? 100 : 0;
    if (resource->fetched_bytes >= resource->source_bytes)
        return 100;
    return MIN(99, (unsigned)(100 * (double)resource->fetched_bytes / (double)resource->source_bytes));
}

static void append_if(GString *out, bool known, void (*append)(GString *, uint64_t), uint64_t value)
{
    if (known)
        append(out, value);
    else
        text_append(out, NULL);
}

static void append_ms(GString *out, uint64_t ms)
{
    text_append_duration(out, (int64_t)ms);
}

void view_add_resource(Table *table, const Locfs__Resource *resource, int64_t now_ms)
{
    number_append(table_cell(table), resource->id);
    text_append(table_cell(table),
                record_get_enum_name(&locfs__visibility__descriptor, resource->visibility));
    text_append(table_cell(table), resource->user);
    text_append_size(table_cell(table), resource->source_bytes);
    GString *cell = table_cell(table);
    number_append(cell, view_get_percent_fetched(resource));
    g_string_append_c(cell, '%');
    text_append_size(table_cell(table), resource->stored_bytes);
    append_if(table_cell(table), resource->saved_bytes > 0, text_append_size, resource->saved_bytes);
    cell = table_cell(table);
    number_append(cell, resource->n_holders);
    if (resource->pinned)
        text_append(cell, "+pin");
    if (resource->n_holders > 0)
        text_append(table_cell(table), "now");
    else
        append_if(table_cell(table), resource->last_use_ms > 0, append_ms,
                  (uint64_t)(now_ms - resource->last_use_ms));
    text_append(table_cell(table), resource->url);
}

Table *view_resources(const GPtrArray *resources)
{
    Table *table = table_new(">ID VISIBILITY OWNER >SIZE >FETCHED >ON-DISK >SAVED >HOLDERS >LAST-USE URL");
    int64_t now_ms = g_get_real_time() / 1000;

    for (unsigned i = 0; resources != NULL && i < resources->len; i++)
        view_add_resource(table, resources->pdata[i], now_ms);
    return table;
}

Table *view_containers(const GPtrArray *containers)
{
    Table *table = table_new("CONTAINER USER STATE >EXIT >PID >MEMORY >STARTUP >BLOCKED >TIME COMMAND");
    int64_t now_ms = g_get_real_time() / 1000;

    for (unsigned i = 0; i < containers->len; i++) {
        const Nmd__Container *container = containers->pdata[i];
        int64_t end_ms = container->ended_ms > 0 ? container->ended_ms : now_ms;
        bool launched = container->launched_ms > 0;

        text_append(table_cell(table), container->id);
        text_append(table_cell(table), container->user);
        text_append(table_cell(table), container->state);
        if (container->has_exit_status)
            g_string_append_printf(table_cell(table), "%d", container->exit_status);
        else
            text_append(table_cell(table), NULL);
        append_if(table_cell(table), container->pid > 0, number_append, container->pid);
        append_if(table_cell(table), container->used_memory_bytes > 0, text_append_size,
                  container->used_memory_bytes);
        text_append_duration(table_cell(table),
                             (launched ? container->launched_ms : end_ms) - container->requested_ms);
        append_if(table_cell(table), container->blocked_us > 0, append_ms, container->blocked_us / 1000);
        append_if(table_cell(table), launched, append_ms, (uint64_t)(end_ms - container->launched_ms));
        text_append(table_cell(table), container->command);
    }
    return table;
}

void node_status_read(NodeStatus *status, Session *session)
{
    Locfs__GetStatus locfs = LOCFS__GET_STATUS__INIT;
    Nmd__GetStatus nmd = NMD__GET_STATUS__INIT;

    status->answers[0] =
        session_ask_locfs(session, LOCFS_REQUEST(GET_STATUS, get_status, &locfs), &status->locfs_problem);
    status->answers[1] =
        session_ask_nmd(session, NMD_REQUEST(GET_STATUS, get_status, &nmd), &status->nmd_problem);
    /* After a failure, the next call connects afresh. */
    if (status->answers[0] != NULL)
        status->locfs = status->answers[0]->locfs->status;
    else
        fd_clear(&session->locfs_fd);
    if (status->answers[1] != NULL)
        status->nmd = status->answers[1]->nmd->status;
    else
        fd_clear(&session->nmd_fd);
}

void node_status_clear(NodeStatus *status)
{
    g_clear_pointer(&status->answers[0], answer_free);
    g_clear_pointer(&status->answers[1], answer_free);
    g_clear_error(&status->locfs_problem);
    g_clear_error(&status->nmd_problem);
}

/* Starts a line. */
G_GNUC_PRINTF(3, 4) static void add(GString *out, const char *label, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(out, "%s%-12s", out->len > 0 ? "\n" : "", label);
    text_append(out, text);
}

static void add_size(GString *out, const char *before, uint64_t bytes, const char *after)
{
    text_append_size(g_string_append(out, before), bytes);
    g_string_append(out, after);
}

static void add_problem(GString *out, const char *problem)
{
    text_append(g_string_append(out, ": "), problem != NULL ? problem : "good");
}

static void append_nmd(GString *out, const Nmd__Status *nmd)
{
    add(out, "nmd", "%s, version %s, pid %u, recovery %s, up ", nmd->state, nmd->version, nmd->pid,
        nmd->recovery ? "on" : "off");
    text_append_duration(out, g_get_real_time() / 1000 - nmd->started_ms);
    if (nmd->node_id == NULL)
        add(out, "node", "single, without a ResourceManager");
    else
        add(out, "node", "%s, %s with %s", nmd->node_id,
            nmd->resource_manager ? "registered" : "not registered",
            nmd->resource_manager ? nmd->resource_manager : "the ResourceManager");
    if (nmd->http_port > 0)
        g_string_append_printf(out, ", web port %u", nmd->http_port);
    add(out, "health", "%s", nmd->health_problem != NULL ? nmd->health_problem : "good");
    add(out, "containers", "%u in %u applications, with %" PRId64 " of %" PRId64 " MB and %d of %d vcores",
        nmd->containers, nmd->applications, nmd->allocated_memory_mb, nmd->memory_mb, nmd->allocated_vcores,
        nmd->vcores);
    for (size_t i = 0; i < nmd->n_log_dirs; i++) {
        add(out, "log dir", "%s", nmd->log_dirs[i]->path);
        add_problem(out, nmd->log_dirs[i]->problem);
    }
}

static void append_locfs(GString *out, const Locfs__Status *locfs)
{
    add(out, "locfs", "RUNNING, version %s, worker pid %u, nmd %s", locfs->version, locfs->worker_pid,
        locfs->nmd_attached ? "attached" : "not attached");
    add(out, "cache", "%" PRIu64 " resources", locfs->resources);
    add_size(out, " in ", locfs->stored_bytes, "");
    add_size(out, " of ", locfs->target_bytes, "");
    add_size(out, ", ", locfs->saved_bytes, " saved by sharing");
    add(out, "traffic", "%" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64 " evictions", locfs->hits,
        locfs->misses, locfs->evictions);
    add_size(out, ", ", locfs->fetched_bytes, " fetched");
    add_size(out, ", ", locfs->read_bytes, " read, blocked for ");
    text_append_duration(out, (int64_t)(locfs->blocked_us / 1000));
    for (size_t i = 0; i < locfs->n_disks; i++) {
        const Locfs__Disk *disk = locfs->disks[i];

        add(out, "local dir", "%s", disk->path);
        add_problem(out, disk->problem);
        if (disk->total_bytes > 0) {
            add_size(out, ", ", disk->free_bytes, " free");
            add_size(out, " of ", disk->total_bytes, "");
        }
    }
}

void view_append_status(GString *out, const NodeStatus *status)
{
    if (status->nmd != NULL)
        append_nmd(out, status->nmd);
    else
        add(out, "nmd", "DOWN");
    if (status->locfs != NULL)
        append_locfs(out, status->locfs);
    else
        add(out, "locfs", "DOWN");
    g_string_append_c(out, '\n');
}
