#include "tools/commands/commands.h"
#include "tools/text.h"
#include <signal.h>
#include <string.h>

static bool parse_signal(const char *text, int32_t *number, GError **error)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"HUP", SIGHUP},   {"INT", SIGINT},   {"QUIT", SIGQUIT}, {"ABRT", SIGABRT},
                   {"KILL", SIGKILL}, {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"TERM", SIGTERM},
                   {"CONT", SIGCONT}, {"STOP", SIGSTOP}};
    const char *name = g_ascii_strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    gint64 value = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        if (g_ascii_strcasecmp(name, signals[i].name) == 0)
            value = signals[i].number;
    }
    if (value == 0 && !g_ascii_string_to_signed(text, 10, 1, SIGRTMAX, &value, NULL))
        return session_misuse(error, "--signal: \"%s\" is not a signal such as TERM, QUIT or 9", text);
    *number = (int32_t)value;
    return true;
}

bool command_kill(Session *session, GError **error)
{
    g_autofree char *signal = NULL;
    Nmd__Kill kill = NMD__KILL__INIT;
    const GOptionEntry options[] = {
        OPTION_TEXT("signal", &signal, "Only send this signal, and do not wait", "SIGNAL"),
        {NULL},
    };

    if (!session_parse(session, options, error) ||
        (signal != NULL && !parse_signal(signal, &kill.signal, error)) || !session_open(session, error))
        return false;
    kill.has_signal = signal != NULL;
    session->patient = true;
    for (char **id = session->operands; *id != NULL; id++) {
        g_autoptr(GError) problem = NULL;

        kill.container = *id;
        g_autoptr(Answer) answer = session_ask_nmd(session, NMD_REQUEST(KILL, kill, &kill), &problem);
        if (answer == NULL) {
            text_warn("%s", problem->message);
            session->exit_status = 1;
        }
    }
    return true;
}
