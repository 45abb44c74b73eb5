/* Answers on locfs's socket as a test tells it to, so that events come in an order and with faults that a
 * real mount cannot be made to give. The URL "ready:PATH" is localized at once, as PATH; "bad:CAUSE" fails;
 * "slow:PATH" waits for scripted_locfs_finish. */
#pragma once
#include "proto/control/channel.h"
#include "proto/locfs.pb-c.h"

typedef struct {
    char **local_dirs;
    int listener;
    guint source;
    Channel *channel;
    GPtrArray *slow; /* Locfs__Localized */
    GString *log;    /* a line for each request: "acquire c1 held", "killed 7" */
    const char *open_error;
} ScriptedLocfs;

ScriptedLocfs *scripted_locfs_new(const char *socket_path, char **local_dirs);
void scripted_locfs_free(ScriptedLocfs *locfs);
void scripted_locfs_finish(ScriptedLocfs *locfs);
void scripted_locfs_disconnect(ScriptedLocfs *locfs);
void scripted_locfs_break(ScriptedLocfs *locfs, const char *holder, const char *cause);
/* `bad` is a local dir, or NULL. */
void scripted_locfs_report_disks(ScriptedLocfs *locfs, const char *bad);
