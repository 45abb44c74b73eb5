/* The operands and options by which commands choose among cached resources. */
#pragma once
#include "tools/session.h"

typedef struct {
    char *user, *visibility, *application, *url, *holder, *older_than;

    /* Set by choice_resolve. */
    Locfs__Filter filter;
    GArray *ids;
} Choice;

// clang-format off
#define CHOICE_OPTIONS(choice) \
    OPTION_TEXT("user", &(choice)->user, "Only this user's resources", "NAME"), \
    OPTION_TEXT("visibility", &(choice)->visibility, "Only public, private or application ones", "V"), \
    OPTION_TEXT("application", &(choice)->application, "Only this application's", "ID"), \
    OPTION_TEXT("url", &(choice)->url, "Only those whose URL contains the text", "TEXT"), \
    OPTION_TEXT("holder", &(choice)->holder, "Only those that this container holds", "ID"), \
    OPTION_TEXT("older-than", &(choice)->older_than, "Only those unused for this long, such as 7d", "AGE")
// clang-format on

/* Each of the session's operands is an id, or a URL or path that stands for all its cached versions. */
bool choice_resolve(Choice *choice, Session *session, GError **error);
bool choice_is_everything(const Choice *choice);
void choice_clear(Choice *choice);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Choice, choice_clear)

Answer *choice_list(Session *session, Locfs__Filter *filter, GError **error);
bool choice_pin(Session *session, const GArray *ids, bool pinned, GError **error);

/* Warns of each refusal in the answer, and makes the command fail if there is one. */
void choice_report_refusals(Session *session, const Answer *answer, const char *verb);

typedef struct {
    unsigned count;
    uint64_t stored_bytes;
} Tally;

/* For Evict and Verify: counts the answer's resources, and prints them as a table if that is wanted. With
 * --json it prints {"resources": [...], "refusals": [...]}. */
Answer *choice_act(Session *session, Locfs__Request *request, bool with_table, Tally *tally, GError **error);
