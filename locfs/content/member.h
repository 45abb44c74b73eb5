/* A zip's members. A small one is decoded and checked in memory for each read. A large one that is stored,
 * or deflated into stored blocks, is served in place while it arrives and checked once it is whole. Any other
 * is inflated into the second blob first. For any thread but the main one. */
#pragma once
#include "locfs/content/fetch.h"

enum {
    MEMBER_SMALL_BYTES = 256 << 10
};

/* Where a member's packed bytes are. */
typedef struct {
    int fd;
    ZipMember zip;
    bool is_borrowed;
} MemberPlace;

void member_place_clear(MemberPlace *place);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MemberPlace, member_place_clear)

/* The caller holds loans_lock. If the local header has not been fetched, fails without an error and sets
 * *missing. */
bool member_locate(Content *content, uint32_t number, MemberPlace *place, ByteRange *missing, GError **error);

/* Decodes a whole small member into buffer. */
bool member_decode(const IndexEntry *entry, const MemberPlace *place, void *buffer, GError **error);

typedef enum {
    MEMBER_IN_PLACE,
    MEMBER_EXPANDED,
    MEMBER_NEEDS_CHECK,
} MemberAccess;

/* How to read a large member. */
MemberAccess member_get_access(Content *content, uint32_t number, const MemberPlace *place);
/* Counts a read in place, and has the member checked as soon as it is whole. Before the check, refuses the
 * read that would add up to the whole member, so nobody can finish reading a damaged one. */
bool member_admit_read(Content *content, uint32_t number, const MemberPlace *place, uint64_t size);
/* A block broke the pattern, so the member must be inflated. */
void member_note_irregular(Content *content, uint32_t number);

/* Has a large member, all of which is here, checked and if need be inflated. Wakes `want` afterwards. */
void member_await_check(Content *content, uint32_t number, Want *want);
/* Starts the check of each member that has been read in part and is now whole. */
void member_check_completed(Content *content);

/* Checks, on the calling thread, every member that is all here: the unchecked ones, or with `again` all. */
bool member_check_all(Content *content, bool again, Cancel *cancel, GError **error);

/* Reserves the space of the members that will be inflated. */
bool member_reserve_all(Content *content, GError **error);

/* Adds the member's name to an error. Returns false. */
bool member_blame(const Content *content, uint32_t number, GError **error);
