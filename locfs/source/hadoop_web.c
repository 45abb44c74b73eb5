#include "locfs/source/hadoop_web.h"
#include "common/error.h"
#include "proto/ipc/address.h"
#include "proto/ipc/credentials.h"
#include "proto/ipc/exception.h"
#include <string.h>

enum {
    FAILOVER_PAUSE_MS = 500
};

typedef struct {
    char *parameter; /* for the query, after a "&" */
    char *header;
} Proof;

static void proof_clear(Proof *proof)
{
    g_free(proof->parameter);
    g_free(proof->header);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Proof, proof_clear)

static bool prove_by_token(const Caller *caller, const HadoopWebService *service, const char *host,
                           uint16_t port, Proof *proof, GError **error)
{
    g_autoptr(Rpc__Credentials) credentials = credentials_parse(slice_of_bytes(caller->credentials), error);
    const Rpc__Token *token = NULL;

    if (credentials == NULL)
        return false;
    if (service->token_service != NULL)
        token = credentials_find_token(credentials, service->token_kind, service->token_service);
    if (token == NULL)
        token = credentials_find_token_for_host(credentials, service->token_kind, host, port);
    if (token == NULL)
        return error_set(error, NODE_ERROR_DENIED,
                         "Client cannot authenticate: %s has no \"%s\" token for %s:%u", caller->user,
                         service->token_kind, host, port);

    g_autofree char *text = token_to_url_text(token);
    if (service->token_in_header)
        proof->header = g_strconcat("X-Hadoop-Delegation-Token: ", text, NULL);
    else
        proof->parameter = g_strconcat("&delegation=", text, NULL);
    return true;
}

static bool prove(Visit *visit, const HadoopWebService *service, const char *host, uint16_t port,
                  Proof *proof, GError **error)
{
    Security *security = visit->sources->security;

    if (!security_uses_kerberos(security)) {
        g_autofree char *user = g_uri_escape_string(visit->caller.user, NULL, false);

        proof->parameter = g_strconcat("&user.name=", user, NULL);
        return true;
    }
    if (!visit->caller.is_node)
        return prove_by_token(&visit->caller, service, host, port, proof, error);
    proof->header = security_get_negotiate_header(security, host, error);
    return proof->header != NULL;
}

static bool check_reply(HttpReply *reply, GError **error)
{
    const char *class_name = NULL;
    const char *message = NULL;

    if (http_reply_check(reply, NULL))
        return true;
    g_autofree char *text = http_reply_read_text(reply, NULL);
    g_autoptr(json_t) json = text == NULL ? NULL : json_loads(text, 0, NULL);
    if (json_unpack(json, "{s:{s:s,s:s}}", "RemoteException", "javaClassName", &class_name, "message",
                    &message) != 0)
        return http_reply_check(reply, error);
    return exception_to_error(class_name, message, error);
}

static HttpReply *ask(Visit *visit, const HadoopWebService *service, const char *address, const char *target,
                      const char *body, GError **error)
{
    uint16_t port = service->default_port;
    g_autofree char *host = address_split(address, &port, error);
    g_auto(Proof) proof = {};

    if (host == NULL || !prove(visit, service, host, port, &proof, error))
        return NULL;

    g_autofree char *url = g_strdup_printf(strchr(host, ':') != NULL ? "%s://[%s]:%u%s%s" : "%s://%s:%u%s%s",
                                           service->uses_tls ? "https" : "http", host, port, target,
                                           proof.parameter != NULL ? proof.parameter : "");
    const HttpRequest request = {
        .url = url,
        .body = body,
        .headers = {proof.header, body != NULL ? "Content-Type: application/json" : NULL},
        .follow_redirects = !service->token_in_header,
        .bypass_proxy = true};
    g_autoptr(HttpReply) reply = http_open(visit->sources->http, &request, visit->cancel, error);
    return reply != NULL && check_reply(reply, error) ? g_steal_pointer(&reply) : NULL;
}

HttpReply *hadoop_web_open(Visit *visit, const HadoopWebService *service, const char *target,
                           const char *body, GError **error)
{
    unsigned count = g_strv_length((char **)service->addresses);
    unsigned first = (unsigned)g_atomic_int_get(service->active);
    int64_t deadline_us = g_get_monotonic_time() + (int64_t)visit->sources->timeout_ms * 1000;

    for (unsigned asked = 1;; asked++) {
        unsigned index = (first + asked - 1) % count;
        g_autoptr(GError) failure = NULL;
        HttpReply *reply = ask(visit, service, service->addresses[index], target, body, &failure);

        if (reply != NULL) {
            if (count > 1)
                g_atomic_int_set(service->active, (int)index);
            return reply;
        }
        bool may_pass = error_is(failure, NODE_ERROR_UNAVAILABLE) || error_is(failure, NODE_ERROR_TIMED_OUT);
        bool asked_all = asked % count == 0;
        if (!may_pass || count == 1 || (asked_all && g_get_monotonic_time() >= deadline_us)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        if (asked_all && !cancel_wait(visit->cancel, -1, 0, FAILOVER_PAUSE_MS, error))
            return NULL;
    }
}

json_t *hadoop_web_get_json(Visit *visit, const HadoopWebService *service, const char *target,
                            const char *body, GError **error)
{
    g_autoptr(HttpReply) reply = hadoop_web_open(visit, service, target, body, error);
    g_autofree char *text = reply == NULL ? NULL : http_reply_read_text(reply, error);
    json_t *json = text == NULL ? NULL : json_loads(text, 0, NULL);

    if (text != NULL && json == NULL)
        error_format(error, NODE_ERROR_CORRUPT, "the answer is not JSON (is this the right port?)");
    return json;
}
