/* A list of resources on stdout. Each is turned into text as it arrives: holding 100,000 messages would cost
 * more in page faults than all the rest. */
#pragma once
#include "tools/session.h"

typedef enum {
    BY_ID,
    BY_SIZE,
    BY_DISK,
    BY_FETCHED,
    BY_HOLDERS,
    BY_LAST_USE,
    BY_OWNER,
    BY_URL
} Order;

typedef struct Listing Listing;

/* A table or, with a prefix to print before it, a JSON array. BY_ID keeps the order of arrival. Otherwise the
 * largest and the latest come first. */
Listing *listing_new(const char *json_prefix, Order order, bool reverse);
void listing_free(Listing *listing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listing, listing_free)

/* A ResourceFunc, whose data is the Listing. It may print. */
void listing_add(const Locfs__Resource *resource, void *data);
void listing_finish(Listing *listing);
