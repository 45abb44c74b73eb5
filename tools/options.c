/* The command-line half of session.h. */
#include "tools/session.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool session_misuse(GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, format, arguments));
    va_end(arguments);
    return false;
}

/* GLib's own help needs a UTF-8 locale. The shell completions read this layout. */
static void print_options(const GOptionEntry *options)
{
    for (const GOptionEntry *option = options; option != NULL && option->long_name != NULL; option++) {
        g_autofree char *form = g_strjoin(" ", option->long_name, option->arg_description, NULL);

        if (option->short_name != 0)
            printf("  -%c, ", option->short_name);
        printf("%*s--%-22s %s\n", option->short_name != 0 ? 0 : 6, "", form, option->description);
    }
}

bool session_parse(Session *session, const GOptionEntry *options, GError **error)
{
    const Command *command = session->command;
    gboolean help = false;
    g_autofree char *conf_dir = NULL;
    const GOptionEntry common[] = {
        OPTION_TEXT("conf", &conf_dir, "Hadoop's configuration directory (default: $HADOOP_CONF_DIR)", "DIR"),
        OPTION_FLAG("help", 'h', &help, "Print this help"),
        {NULL},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);

    g_option_context_set_help_enabled(context, false);
    /* Options after a container's command are that command's. */
    g_option_context_set_strict_posix(context, g_str_has_prefix(command->operands, "[--]"));
    if (options != NULL)
        g_option_context_add_main_entries(context, options, NULL);
    g_option_context_add_main_entries(context, common, NULL);
    if (!g_option_context_parse_strv(context, &session->operands, error))
        return false;
    if (help) {
        printf("Usage: nmctl %s [OPTION]... %s\n%s.\n\n", command->name, command->operands, command->summary);
        print_options(options);
        print_options(common);
        exit(EXIT_SUCCESS);
    }
    if (conf_dir != NULL) {
        g_free(session->conf_dir);
        session->conf_dir = g_steal_pointer(&conf_dir);
    }

    /* GLib leaves the name, and sometimes the "--". */
    g_auto(GStrv) left = session->operands;
    session->operands = g_strdupv(left + (g_strcmp0(left[1], "--") == 0 ? 2 : 1));
    unsigned count = g_strv_length(session->operands);
    if (count < command->min_operands)
        return session_misuse(error, "%s needs %s", command->name, command->operands);
    if (count > command->max_operands)
        return session_misuse(error, "unexpected argument \"%s\"", session->operands[command->max_operands]);
    return true;
}

bool session_parse_duration(const char *option, const char *text, int64_t *ms, GError **error)
{
    return (conf_parse_duration_ms(text, 1000, ms) && *ms >= 0) ||
           session_misuse(error, "%s: \"%s\" is not a duration such as 90s, 30m, 12h or 7d", option, text);
}

bool session_parse_enum(const char *option, const char *text, const ProtobufCEnumDescriptor *type, int *value,
                        GError **error)
{
    g_autofree char *name = g_strdelimit(g_ascii_strup(text, -1), "-", '_');
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value_by_name(type, name);
    g_autoptr(GString) choices = g_string_new(NULL);

    if (known != NULL) {
        *value = known->value;
        return true;
    }
    for (unsigned i = 0; i < type->n_values; i++)
        g_string_append_printf(choices, "%s%s", i > 0 ? ", " : "", type->values[i].name);
    return session_misuse(error, "%s: \"%s\" is not one of %s", option, text,
                          g_strdelimit(g_string_ascii_down(choices)->str, "_", '-'));
}
