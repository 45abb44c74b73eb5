/* A volume's .locfs, which lies under the mount. Every call blocks if the disk hangs. */
#pragma once
#include "locfs/keeper/volume.h"

/* Opens a directory that only the worker's account can enter, creating it if need be. Needs no volume. */
int hidden_open_workers_dir(int parent, const char *name, const Account *worker, GError **error);

/* .locfs/<name> as a place, created if need be. */
int hidden_open_area(const Volume *volume, const char *name, GError **error);
int hidden_open_store(const Volume *volume, const Settings *settings, GError **error);

/* Deletes dir/name, which vanishes at once and whole. */
bool hidden_discard(const Volume *volume, int dir, const char *name, GError **error);
/* Deletes the stock NodeManager's caches, and what earlier helpers had not finished deleting. */
void hidden_reclaim(const Volume *volume);
