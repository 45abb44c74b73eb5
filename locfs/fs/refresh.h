/* Gives the kernel the attributes of files that have been read, before anyone has to wait for them.
 *
 * Each READ makes the kernel doubt the file's access time, so the next stat would come here: one request for
 * each file, in the second container. Instead the files are listed in a hidden directory once reading pauses,
 * which answers for dozens of them in one READDIRPLUS. For any thread. */
#pragma once
#include "locfs/fs/skeleton.h"

typedef struct Refresh Refresh;

Refresh *refresh_new(Disk *disk);
/* Once the disk is served: drops a listing that the last worker left. */
void refresh_start(Refresh *refresh);
/* Call after the reply to a READ. */
void refresh_note(Refresh *refresh, fuse_ino_t inode);
/* A reference to the inodes that the directory holds now, or NULL. */
GArray *refresh_get_listed(Refresh *refresh);
