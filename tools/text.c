#include "tools/text.h"
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    FLUSH_SIZE = 64 << 10
};

/* Format characters include the ones that reverse the text after them. */
static bool is_printable(gunichar c)
{
    return g_unichar_validate(c) && !g_unichar_iscntrl(c) && g_unichar_type(c) != G_UNICODE_FORMAT;
}

void text_append(GString *out, const char *text)
{
    for (text = text != NULL ? text : "-"; *text != '\0';) {
        const char *end = text;

        while (*end >= ' ' && *end <= '~')
            end++;
        if (end == text && is_printable(g_utf8_get_char_validated(text, -1)))
            end = g_utf8_next_char(text);
        if (end > text)
            g_string_append_len(out, text, end - text);
        else if (*end++ == '\n')
            g_string_append(out, "\\n");
        else
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text);
        text = end;
    }
}

void text_append_size(GString *out, uint64_t bytes)
{
    double size = (double)bytes;
    const char *unit = "BKMGTPE";

    for (; size >= 999.5; unit++)
        size /= 1024;
    bool with_tenths = *unit != 'B' && size < 9.95;
    unsigned rounded = (unsigned)(size * (with_tenths ? 10 : 1) + 0.5);

    if (with_tenths) {
        number_append(out, rounded / 10);
        g_string_append_c(out, '.');
    }
    number_append(out, with_tenths ? rounded % 10 : rounded);
    g_string_append_c(out, *unit);
}

void text_append_duration(GString *out, int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};
    size_t i = 0;

    while (i + 1 < G_N_ELEMENTS(units) && ms < 2 * units[i].ms)
        i++;
    number_append(out, (uint64_t)(MAX(ms, 0) / units[i].ms));
    g_string_append(out, units[i].name);
}

void text_flush(GString *out)
{
    fwrite(out->str, 1, out->len, stdout);
    fflush(stdout);
    g_string_truncate(out, 0);
}

void text_flush_if_large(GString *out)
{
    if (out->len >= FLUSH_SIZE)
        text_flush(out);
}

G_GNUC_PRINTF(3, 0)
static void print_line(FILE *stream, const char *prefix, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autoptr(GString) line = g_string_new(prefix);

    text_append(line, g_strchomp(text));
    fprintf(stream, "%s\n", line->str);
    fflush(stream);
}

void text_say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(stdout, "", format, arguments);
    va_end(arguments);
}

void text_warn(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(stderr, "nmctl: ", format, arguments);
    va_end(arguments);
}

bool text_get_terminal(int fd, unsigned *columns, unsigned *rows)
{
    struct winsize size;

    if (ioctl(fd, TIOCGWINSZ, &size) != 0 || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return false;
    *columns = size.ws_col > 0 ? size.ws_col : 80;
    *rows = size.ws_row > 0 ? size.ws_row : 24;
    return true;
}

void text_append_screen(GString *out, const char *lines, unsigned columns, unsigned rows)
{
    for (unsigned row = 0; row < rows && *lines != '\0'; row++) {
        const char *end = strchrnul(lines, '\n'), *cut = lines;

        /* The last column stays empty, since terminals differ on when writing there wraps. */
        for (unsigned width = 0; cut < end; cut = g_utf8_next_char(cut)) {
            width += g_unichar_iswide(g_utf8_get_char(cut)) ? 2 : 1;
            if (width >= columns)
                break;
        }
        if (row > 0)
            g_string_append_c(out, '\n');
        g_string_append(g_string_append_len(out, lines, cut - lines), "\033[K");
        lines = *end != '\0' ? end + 1 : end;
    }
}
