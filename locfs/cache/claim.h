/* A holder's claim on one resource, as holders.c and prepare.c share it. */
#pragma once
#include "locfs/cache/scopes.h"
#include "locfs/content/caller.h"

typedef struct Holder Holder;

typedef struct {
    TrackerHold hold; /* first, so that the tracker's holds are Claims */
    Holder *holder;
    uint32_t index;
    Locfs__Spec *spec; /* with its policy set */
    Scope *scope;      /* NULL for PUBLIC */
    GPtrArray *files;  /* from a source_check that was just made, until a download takes them */
    struct Inquiry *inquiry;
    char *warning;
    bool was_cached, was_restarted;
} Claim;

static inline Claim *claim_of_link(const GList *link)
{
    return link->data;
}

/* Borrowed. */
Caller *claim_get_caller(const Claim *claim);

/* Tell the holder. */
void claim_report_localized(Claim *claim);
void claim_report_failure(Claim *claim, const char *cause);
