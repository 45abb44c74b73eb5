/* The process that forks containers' parents. It is split off before nmd has a thread, a secret or a large
 * heap, which makes its forks cheap and lets them use any library call. It ends with nmd. */
#pragma once
#include <glib.h>

/* As nmd's only argument, this makes it a launcher. It replaces one that has died. */
#define NM_LAUNCHER_OPTION "--launcher"

typedef struct NmLauncher NmLauncher;

/* Call first, with main's argv, over which the new processes write their titles. */
NmLauncher *nm_launcher_new(char **argv, GError **error);
void nm_launcher_free(NmLauncher *launcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmLauncher, nm_launcher_free)

[[noreturn]] void nm_launcher_main(char **argv);

/* Has a new parent serve `listener`, which stays the caller's. If no process can be made, the connections
 * that wait on it close. */
bool nm_launcher_spawn(NmLauncher *launcher, int listener, GError **error);
