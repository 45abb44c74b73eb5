#include "tests/unit/nmd/scripted_locfs.h"
#include "common/fd.h"
#include "nmd/messages.h"
#include "tests/unit/nmd/scratch.h"

enum {
    RESOURCE_ID = 7,
    MAX_DISKS = 4,
};

#define SEND_EVENT(locfs, CASE, field, event)                                                    \
    channel_send((locfs)->channel,                                                               \
                 &(Locfs__Message){.base = PROTOBUF_C_MESSAGE_INIT(&locfs__message__descriptor), \
                                   .event_case = LOCFS__MESSAGE__EVENT_##CASE,                   \
                                   .field = (event)}                                             \
                      .base)

void scripted_locfs_report_disks(ScriptedLocfs *locfs, const char *bad)
{
    Locfs__Disk disks[MAX_DISKS], *list[MAX_DISKS];
    Locfs__Disks event = LOCFS__DISKS__INIT;

    for (char **dir = locfs->local_dirs; *dir != NULL; dir++) {
        Locfs__Disk *disk = &disks[event.n_disks];

        locfs__disk__init(disk);
        disk->path = *dir;
        disk->problem = g_strcmp0(*dir, bad) == 0 ? "it is on fire" : NULL;
        list[event.n_disks++] = disk;
    }
    event.disks = list;
    SEND_EVENT(locfs, DISKS, disks, &event);
}

void scripted_locfs_break(ScriptedLocfs *locfs, const char *holder, const char *cause)
{
    Locfs__Broken event = LOCFS__BROKEN__INIT;

    event.id = RESOURCE_ID;
    event.holders = (char **)&holder;
    event.n_holders = 1;
    event.cause = (char *)cause;
    SEND_EVENT(locfs, BROKEN, broken, &event);
}

void scripted_locfs_finish(ScriptedLocfs *locfs)
{
    for (unsigned i = 0; i < locfs->slow->len; i++)
        SEND_EVENT(locfs, LOCALIZED, localized, locfs->slow->pdata[i]);
    g_ptr_array_set_size(locfs->slow, 0);
}

static void acquire(ScriptedLocfs *locfs, const Locfs__Acquire *request, size_t i)
{
    const Locfs__Spec *spec = request->specs[i];
    Locfs__Localized localized = LOCFS__LOCALIZED__INIT;
    Locfs__Failed failed = LOCFS__FAILED__INIT;

    g_string_append_printf(locfs->log, "acquire %s%s\n", request->holder, spec->has_held_id ? " held" : "");
    localized.holder = failed.holder = request->holder;
    localized.index = failed.index = request->first_index + (uint32_t)i;
    localized.path = failed.cause = strchr(spec->url, ':') + 1;
    localized.id = RESOURCE_ID;
    if (g_str_has_prefix(spec->url, "bad:"))
        SEND_EVENT(locfs, FAILED, failed, &failed);
    else if (g_str_has_prefix(spec->url, "slow:") && !spec->has_held_id)
        g_ptr_array_add(locfs->slow, proto_copy(&localized.base));
    else
        SEND_EVENT(locfs, LOCALIZED, localized, &localized);
}

static void open_application(ScriptedLocfs *locfs, const Locfs__OpenApplication *request,
                             Locfs__Message *reply)
{
    for (char **dir = locfs->local_dirs; *dir != NULL; dir++) {
        g_autofree char *path =
            g_build_filename(*dir, "usercache", request->user, "appcache", request->id, NULL);

        assert_int_equal(g_mkdir_with_parents(path, 0755), 0);
    }
    reply->local_dirs = locfs->local_dirs;
    reply->n_local_dirs = g_strv_length(locfs->local_dirs);
    reply->error = (char *)locfs->open_error;
}

static void on_message(Channel *channel, const void *message, void *data)
{
    const Locfs__Request *request = message;
    ScriptedLocfs *locfs = data;
    Locfs__Message reply = LOCFS__MESSAGE__INIT;

    NM_SET(reply, tag, request->tag);
    if (request->body_case == LOCFS__REQUEST__BODY_OPEN_APPLICATION)
        open_application(locfs, request->open_application, &reply);
    channel_send(channel, &reply.base);
    if (request->body_case == LOCFS__REQUEST__BODY_ATTACH)
        scripted_locfs_report_disks(locfs, NULL);
    else if (request->body_case == LOCFS__REQUEST__BODY_RELEASE)
        g_string_append_printf(locfs->log, "release %s\n", request->release->holder);
    else if (request->body_case == LOCFS__REQUEST__BODY_CLOSE_APPLICATION)
        g_string_append_printf(locfs->log, "close %s\n", request->close_application->id);
    else if (request->body_case == LOCFS__REQUEST__BODY_KILLED)
        g_string_append_printf(locfs->log, "killed %" G_GUINT64_FORMAT "\n", request->killed->id);
    for (size_t i = 0; request->body_case == LOCFS__REQUEST__BODY_ACQUIRE && i < request->acquire->n_specs;
         i++)
        acquire(locfs, request->acquire, i);
}

void scripted_locfs_disconnect(ScriptedLocfs *locfs)
{
    g_clear_pointer(&locfs->channel, channel_free);
    g_ptr_array_set_size(locfs->slow, 0);
}

static void on_close(Channel *, const GError *, void *data)
{
    scripted_locfs_disconnect(data);
}

static void on_connection(int fd, void *data)
{
    static const ChannelHandlers handlers = {&locfs__request__descriptor, on_message, on_close};
    ScriptedLocfs *locfs = data;

    scripted_locfs_disconnect(locfs);
    locfs->channel = channel_new(fd, &handlers, locfs);
}

ScriptedLocfs *scripted_locfs_new(const char *socket_path, char **local_dirs)
{
    ScriptedLocfs *locfs = g_new0(ScriptedLocfs, 1);

    scratch_write(socket_path, "");
    locfs->local_dirs = g_strdupv(local_dirs);
    locfs->listener = channel_listen(socket_path, NULL);
    locfs->source = channel_serve(locfs->listener, on_connection, locfs);
    locfs->slow = g_ptr_array_new_with_free_func(nm_message_free);
    locfs->log = g_string_new(NULL);
    return locfs;
}

void scripted_locfs_free(ScriptedLocfs *locfs)
{
    scripted_locfs_disconnect(locfs);
    g_source_remove(locfs->source);
    fd_clear(&locfs->listener);
    g_ptr_array_unref(locfs->slow);
    g_string_free(locfs->log, true);
    g_strfreev(locfs->local_dirs);
    g_free(locfs);
}
