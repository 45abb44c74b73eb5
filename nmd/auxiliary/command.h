/* How the side JVM is started. */
#pragma once
#include "nmd/node.h"

typedef struct {
    GStrv argv, environment;
    const Account *account;
} NmJvmCommand;

/* Makes the directories that the JVM needs. `command` starts zeroed; clear it after a failure too. */
bool nm_jvm_command_prepare(NmJvmCommand *command, NmNode *node, const GPtrArray *services, GError **error);
void nm_jvm_command_clear(NmJvmCommand *command);

/* Starts a process group whose standard input is `socket`, and whose leader dies with the calling thread. The
 * caller reaps it. */
bool nm_jvm_command_spawn(const NmJvmCommand *command, int socket, GPid *pid, GError **error);
