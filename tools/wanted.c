#include "tools/wanted.h"
#include "tools/text.h"
#include "tools/url.h"
#include <string.h>

static void free_link(void *data)
{
    Nmd__Link *link = data;

    g_free(link->spec->url);
    g_free(link->spec);
    g_free(link->name);
    g_free(link);
}

/* YARN goes by the source's suffix alone, and copies whatever it does not know. */
static void warn_unless_archive(const char *url)
{
    static const char *const suffixes[] = {".zip", ".jar", ".tar", ".tar.gz", ".tgz"};
    g_autofree char *path = g_ascii_strdown(url, (gssize)strcspn(url, "?"));

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        if (g_str_has_suffix(path, suffixes[i]))
            return;
    }
    text_warn("warning: %s is not unpacked, as its name does not end in .zip, .jar, .tar, .tar.gz or .tgz",
              url);
}

static bool add_links(Wanted *wanted, char **arguments, const Locfs__Spec *model, GError **error)
{
    for (char **argument = arguments; argument != NULL && *argument != NULL; argument++) {
        Nmd__Link *link = g_new(Nmd__Link, 1);

        nmd__link__init(link);
        link->spec = g_new(Locfs__Spec, 1);
        *link->spec = *model;
        link->spec->url = url_from_argument(*argument, &link->name);
        g_ptr_array_add(wanted->links, link);
        if (link->spec->url == NULL)
            return session_misuse(error, "\"%s\" is neither a URL nor a path", *argument);
        if (model->type != LOCFS__TYPE__FILE)
            warn_unless_archive(link->spec->url);
    }
    return true;
}

static bool parse_model(const Wanted *wanted, Locfs__Spec *model, GError **error)
{
    int visibility = LOCFS__VISIBILITY__PRIVATE, policy = LOCFS__POLICY__PREFETCH;
    gint64 timestamp_ms = 0;

    if (wanted->visibility != NULL && !session_parse_enum("--visibility", wanted->visibility,
                                                          &locfs__visibility__descriptor, &visibility, error))
        return false;
    if (wanted->policy != NULL &&
        !session_parse_enum("--policy", wanted->policy, &locfs__policy__descriptor, &policy, error))
        return false;
    if (wanted->timestamp != NULL &&
        !g_ascii_string_to_signed(wanted->timestamp, 10, 0, G_MAXINT64, &timestamp_ms, NULL))
        return session_misuse(error, "--timestamp: \"%s\" is not a number of milliseconds since 1970",
                              wanted->timestamp);
    model->type = LOCFS__TYPE__FILE;
    model->visibility = visibility;
    model->has_policy = wanted->policy != NULL;
    model->policy = policy;
    model->has_timestamp_ms = wanted->timestamp != NULL;
    model->timestamp_ms = timestamp_ms;
    return true;
}

static bool read_credentials(Wanted *wanted, GError **error)
{
    const char *path = g_getenv("HADOOP_TOKEN_FILE_LOCATION");
    char *bytes = NULL;

    if (path == NULL || *path == '\0')
        return true;
    if (!g_file_get_contents(path, &bytes, &wanted->credentials.len, error)) {
        g_prefix_error(error, "HADOOP_TOKEN_FILE_LOCATION: ");
        return false;
    }
    wanted->credentials.data = (uint8_t *)bytes;
    return true;
}

bool wanted_resolve(Wanted *wanted, char **more_files, GError **error)
{
    Locfs__Spec model = LOCFS__SPEC__INIT;

    wanted->links = g_ptr_array_new_with_free_func(free_link);
    if (!parse_model(wanted, &model, error) || !add_links(wanted, more_files, &model, error) ||
        !add_links(wanted, wanted->files, &model, error))
        return false;
    model.type = wanted->pattern != NULL ? LOCFS__TYPE__PATTERN : LOCFS__TYPE__ARCHIVE;
    model.pattern = wanted->pattern;
    return add_links(wanted, wanted->archives, &model, error) && read_credentials(wanted, error);
}

void wanted_clear(Wanted *wanted)
{
    g_clear_pointer(&wanted->links, g_ptr_array_unref);
    g_free(wanted->credentials.data);
    g_strfreev(wanted->files);
    g_strfreev(wanted->archives);
    g_free(wanted->visibility);
    g_free(wanted->policy);
    g_free(wanted->pattern);
    g_free(wanted->timestamp);
    g_free(wanted->user);
}
