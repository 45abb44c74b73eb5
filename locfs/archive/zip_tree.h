/* Stock's rules for which members of a zip or jar appear, under what name and with what time. */
#pragma once
#include "locfs/archive/indexer.h"
#include "locfs/archive/zip_record.h"

typedef struct ZipTree ZipTree;

/* Borrows options and zone. Fails on a pattern that does not compile. */
ZipTree *zip_tree_new(const IndexerOptions *options, GTimeZone *zone, GError **error);
void zip_tree_free(ZipTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZipTree, zip_tree_free)

/* Sets *path to the member's place in the tree, or to NULL if it is left out. */
bool zip_tree_choose(ZipTree *tree, const ZipRecord *record, char **path, GError **error);

/* Gives `entry` the record's time, and adds it. */
bool zip_tree_add(ZipTree *tree, const char *path, const ZipRecord *record, IndexEntry *entry,
                  GError **error);

/* Adds the jar itself if the options ask for that. */
Index *zip_tree_finish(ZipTree *tree, uint64_t zip_size, GError **error);

/* Names the member in *error, and returns false. */
bool zip_tree_blame(const ZipRecord *record, GError **error);
