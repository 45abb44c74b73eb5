/* The contents that are in memory. They are loaded when first used, and leave soon after their last use. */
#pragma once
#include "locfs/content/content.h"

typedef struct Contents Contents;

/* on_breakage runs on the main thread when a read of a content cannot be served. The content is then
 * CONTENT_BREAKING until fetch_retry or fetch_give_up. */
Contents *contents_new(Worker *worker, void (*on_breakage)(Content *content, const GError *cause));

/* A new reference, or NULL if the tracker has committed no such content. For any thread. */
Content *contents_get(Contents *contents, uint64_t id);
/* The same, but NULL unless it is in memory. */
Content *contents_peek(Contents *contents, uint64_t id);
/* References to all that are in memory, oldest first. */
GPtrArray *contents_list(Contents *contents);
unsigned contents_get_count(Contents *contents);

/* Adds a new content, and puts its records into the batch. */
void contents_add(Contents *contents, Content *content);
/* Unloads a content to which the caller has the only other reference. */
void contents_unload_if_unused(Contents *contents, Content *content);
/* For one whose removal is committed: ends its fetches, and fails its reads. */
void contents_drop(Contents *contents, uint64_t id);

/* Makes a good content CONTENT_BREAKING. For any thread, without the content's lock. */
void contents_report_breakage(Content *content, const GError *cause);
