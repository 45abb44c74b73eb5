/* The files of the recovery store. Any thread may call these, and they block.
 *
 * Commits are not synced, so the live LMDB file can be trusted only until the machine stops, and is named
 * for the boot. After a reboot, the last synced snapshot takes its place. */
#pragma once
#include "nmd/store.h"

/* A damaged file is set aside with a warning. One in a newer format is an error. */
NmDatabase *nm_database_open(const char *dir, const char *boot_id, GError **error);
void nm_database_close(NmDatabase *database);
/* Deletes the files. */
void nm_database_discard(const char *dir);

/* Whether the contents date from an earlier boot, and may lack its last seconds. That holds, however often
 * the file is opened, until this key is deleted. */
#define NM_DATABASE_REBOOT_KEY "rebooted"
bool nm_database_is_from_earlier_boot(NmDatabase *database);

/* `changes` maps keys to GBytes, or to NULL for a deletion. All are made, or none. */
bool nm_database_commit(NmDatabase *database, GHashTable *changes, GError **error);
bool nm_database_snapshot(NmDatabase *database, GError **error);
void nm_database_foreach(NmDatabase *database, const char *prefix, NmStoreVisit visit, void *data);
