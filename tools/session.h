/* One run of nmctl: its command line, its node, and its connections to that node's daemons. */
#pragma once
#include "common/conf/conf.h"
#include "common/error.h"
#include "proto/control/channel.h"
#include "proto/locfs.pb-c.h"
#include "proto/nmd.pb-c.h"

typedef struct Session Session;

typedef struct {
    const char *name, *operands, *summary;
    unsigned min_operands, max_operands;
    /* An error in G_OPTION_ERROR is bad usage. */
    bool (*run)(Session *session, GError **error);
} Command;

struct Session {
    const Command *command;
    char **operands; /* the subcommand's name and arguments; after session_parse, only its operands */
    char *conf_dir;
    gboolean json;
    bool patient;    /* set by commands whose answer may rightly take any time */
    int exit_status; /* for a command that returns true */

    Conf *conf;
    int private_node_fd; /* keeps the private node up; -1 with a configured node */
    int locfs_fd, nmd_fd;
    uint64_t last_tag;
};

#define SESSION_INIT {.private_node_fd = -1, .locfs_fd = -1, .nmd_fd = -1}
void session_clear(Session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

/* Values are taken as bytes, whatever the locale. */
#define OPTION_FLAG(name, letter, target, help) {name, letter, 0, G_OPTION_ARG_NONE, target, help}
#define OPTION_TEXT(name, target, help, value) {name, 0, 0, G_OPTION_ARG_FILENAME, target, help, value}
#define OPTION_LIST(name, target, help, value) {name, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, target, help, value}
#define OPTION_JSON(session) OPTION_FLAG("json", 0, &(session)->json, "Print JSON")

/* Parses these options, which may be NULL, and --conf. On --help it prints the help and exits. */
bool session_parse(Session *session, const GOptionEntry *options, GError **error);
/* Sets an error of bad usage and returns false. */
bool session_misuse(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool session_parse_duration(const char *option, const char *text, int64_t *ms, GError **error);
bool session_parse_enum(const char *option, const char *text, const ProtobufCEnumDescriptor *type, int *value,
                        GError **error);

bool session_is_private(const Session *session);
/* Loads the configuration. Without one, starts or joins the private node. The calls below do so too. */
bool session_open(Session *session, GError **error);

/* They connect on first use, and fail with NODE_ERROR_UNAVAILABLE if the daemon is not running. A reply's
 * `error` becomes a GError. What is read belongs to the arena. */
bool session_send_locfs(Session *session, Locfs__Request *request, GError **error);
Locfs__Message *session_read_locfs(Session *session, Arena *arena, GError **error);
bool session_send_nmd(Session *session, const Nmd__Request *request, GError **error);
Nmd__Reply *session_read_nmd(Session *session, Arena *arena, GError **error);

/* The whole answer to one request. The lists are gathered from, and borrowed from, all its messages. */
typedef struct {
    GPtrArray *arenas, *messages;
    GPtrArray *resources, *refusals, *containers;
    const Locfs__Message *locfs; /* the last message */
    const Nmd__Reply *nmd;
} Answer;

void answer_free(Answer *answer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Answer, answer_free)

Answer *session_ask_locfs(Session *session, Locfs__Request *request, GError **error);
/* Passes the resources to `each` as they come, and leaves them out of the answer. */
typedef void (*ResourceFunc)(const Locfs__Resource *resource, void *data);
Answer *session_stream_locfs(Session *session, Locfs__Request *request, ResourceFunc each, void *data,
                             GError **error);
Answer *session_ask_nmd(Session *session, const Nmd__Request *request, GError **error);

/* Pointers to requests that last as long as the enclosing block: LOCFS_REQUEST(PIN, pin, &pin). */
#define LOCFS_REQUEST(CASE, field, body)                                     \
    (&(Locfs__Request){PROTOBUF_C_MESSAGE_INIT(&locfs__request__descriptor), \
                       .body_case = LOCFS__REQUEST__BODY_##CASE, .field = (body)})
#define NMD_REQUEST(CASE, field, body)                                   \
    (&(Nmd__Request){PROTOBUF_C_MESSAGE_INIT(&nmd__request__descriptor), \
                     .body_case = NMD__REQUEST__BODY_##CASE, .field = (body)})
