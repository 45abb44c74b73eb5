#include "tools/session.h"
#include "common/cancel.h"
#include "common/conf/layout.h"
#include "common/fd.h"
#include "tools/private_node.h"
#include <poll.h>

enum {
    ANSWER_TIMEOUT_MS = 30000
};

void session_clear(Session *session)
{
    fd_clear(&session->locfs_fd);
    fd_clear(&session->nmd_fd);
    fd_clear(&session->private_node_fd);
    conf_free(session->conf);
    g_free(session->conf_dir);
    g_strfreev(session->operands);
}

bool session_is_private(const Session *session)
{
    const char *dir = g_getenv("HADOOP_CONF_DIR");

    return session->conf_dir == NULL && (dir == NULL || *dir == '\0');
}

bool session_open(Session *session, GError **error)
{
    if (session->conf == NULL)
        session->conf = session_is_private(session) ? private_node_join(&session->private_node_fd, error)
                                                    : conf_load(session->conf_dir, error);
    return session->conf != NULL;
}

static bool connect_to(Session *session, const char *program, int *fd, GError **error)
{
    if (!session_open(session, error))
        return false;
    g_autofree char *path = layout_get_socket(session->conf, program);
    g_autoptr(GError) cause = NULL;

    *fd = channel_connect(path, &cause);
    if (error_is(cause, NODE_ERROR_UNAVAILABLE))
        return error_set(error, NODE_ERROR_UNAVAILABLE, "%s is not running: %s (start it with: %s --conf %s)",
                         program, cause->message, program, conf_get_dir(session->conf));
    if (cause != NULL)
        return error_set(error, NODE_ERROR_FAILED, "%s%s", cause->message,
                         error_is(cause, NODE_ERROR_DENIED) ? " (run as root)" : "");
    return true;
}

static bool send_to(Session *session, const char *program, int *fd, const ProtobufCMessage *request,
                    GError **error)
{
    if (*fd < 0 && !connect_to(session, program, fd, error))
        return false;
    if (channel_write(*fd, request, error))
        return true;
    g_prefix_error(error, "cannot send to %s: ", program);
    return false;
}

static void *read_from(Arena *arena, const Session *session, const char *program, int fd,
                       const ProtobufCMessageDescriptor *type, GError **error)
{
    bool ready = session->patient || cancel_wait(NULL, fd, POLLIN, ANSWER_TIMEOUT_MS, error);
    void *message = ready ? channel_read_into(arena, fd, type, error) : NULL;

    if (message == NULL)
        g_prefix_error(error, "no answer from %s: ", program);
    return message;
}

bool session_send_locfs(Session *session, Locfs__Request *request, GError **error)
{
    request->tag = ++session->last_tag;
    return send_to(session, "locfs", &session->locfs_fd, &request->base, error);
}

Locfs__Message *session_read_locfs(Session *session, Arena *arena, GError **error)
{
    Locfs__Message *message =
        read_from(arena, session, "locfs", session->locfs_fd, &locfs__message__descriptor, error);

    if (message == NULL || message->error == NULL)
        return message;
    error_format(error, NODE_ERROR_FAILED, "%s", message->error);
    return NULL;
}

bool session_send_nmd(Session *session, const Nmd__Request *request, GError **error)
{
    return send_to(session, "nmd", &session->nmd_fd, &request->base, error);
}

Nmd__Reply *session_read_nmd(Session *session, Arena *arena, GError **error)
{
    Nmd__Reply *reply = read_from(arena, session, "nmd", session->nmd_fd, &nmd__reply__descriptor, error);

    if (reply == NULL || reply->error == NULL)
        return reply;
    error_format(error, NODE_ERROR_FAILED, "%s", reply->error);
    return NULL;
}

static Answer *answer_new(void)
{
    Answer *answer = g_new(Answer, 1);

    *answer = (Answer){g_ptr_array_new_with_free_func((GDestroyNotify)arena_free), g_ptr_array_new(),
                       g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};
    return answer;
}

void answer_free(Answer *answer)
{
    g_ptr_array_unref(answer->resources);
    g_ptr_array_unref(answer->refusals);
    g_ptr_array_unref(answer->containers);
    g_ptr_array_unref(answer->messages);
    g_ptr_array_unref(answer->arenas);
    g_free(answer);
}

Answer *session_stream_locfs(Session *session, Locfs__Request *request, ResourceFunc each, void *data,
                             GError **error)
{
    g_autoptr(Answer) answer = answer_new();

    if (!session_send_locfs(session, request, error))
        return NULL;
    while (answer->locfs == NULL) {
        g_autoptr(Arena) arena = arena_new();
        Locfs__Message *message = session_read_locfs(session, arena, error);

        if (message == NULL)
            return NULL;
        for (size_t i = 0; i < message->n_resources; i++) {
            if (each != NULL)
                each(message->resources[i], data);
            else
                g_ptr_array_add(answer->resources, message->resources[i]);
        }
        for (size_t i = 0; i < message->n_refusals; i++)
            g_ptr_array_add(answer->refusals, message->refusals[i]);
        if (!message->more && message->tag == request->tag)
            answer->locfs = message;
        if (each == NULL || message->n_refusals > 0 || answer->locfs != NULL) {
            g_ptr_array_add(answer->messages, message);
            g_ptr_array_add(answer->arenas, g_steal_pointer(&arena));
        }
    }
    return g_steal_pointer(&answer);
}

Answer *session_ask_locfs(Session *session, Locfs__Request *request, GError **error)
{
    return session_stream_locfs(session, request, NULL, NULL, error);
}

Answer *session_ask_nmd(Session *session, const Nmd__Request *request, GError **error)
{
    g_autoptr(Answer) answer = answer_new();

    if (!session_send_nmd(session, request, error))
        return NULL;
    g_ptr_array_add(answer->arenas, arena_new());
    do {
        Nmd__Reply *reply = session_read_nmd(session, answer->arenas->pdata[0], error);

        if (reply == NULL)
            return NULL;
        g_ptr_array_add(answer->messages, reply);
        answer->nmd = reply;
        for (size_t i = 0; i < reply->n_containers; i++)
            g_ptr_array_add(answer->containers, reply->containers[i]);
    } while (answer->nmd->more);
    return g_steal_pointer(&answer);
}
