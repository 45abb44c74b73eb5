/* One run of the side JVM, and the lines that pass between it and nmd. Dispatcher thread only; nothing here
 * waits for the JVM. AuxiliaryHost.java describes the lines. */
#pragma once
#include "nmd/auxiliary/command.h"

typedef struct NmJvm NmJvm;

typedef struct {
    void (*on_line)(char **words, void *data);
    /* The last call. The owner must free the NmJvm. */
    void (*on_exit)(const char *how, void *data);
} NmJvmHandlers;

NmJvm *nm_jvm_start(const NmJvmCommand *command, const NmJvmHandlers *handlers, void *data, GError **error);
/* Kills a JVM that still runs. */
void nm_jvm_free(NmJvm *jvm);

/* Queues one line. A JVM that lets too many pile up is killed. */
void nm_jvm_send(NmJvm *jvm, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Asks it to stop its services and exit, after the lines that are queued. */
void nm_jvm_finish(NmJvm *jvm);
void nm_jvm_kill(NmJvm *jvm);
