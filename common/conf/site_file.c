#include "common/conf/site_file.h"
#include "common/error.h"
#include <errno.h>
#include <libxml/parser.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_FILE_BYTES = 64 << 20,
    MAX_INCLUDE_DEPTH = 32,
    MAX_INCLUDES = 1000,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlDoc, xmlFreeDoc)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlParserCtxt, xmlFreeParserCtxt)

typedef struct {
    const char *dir;
    SitePropertyFunc on_property;
    void *data;
    const char *path; /* the file being read */
    unsigned depth, n_includes;
    GError *syntax_error;
} Reader;

static bool read_file(Reader *reader, const char *path, GError **error);
static bool read_children(Reader *reader, const xmlNode *parent, GError **error);

/* Hadoop goes by local names, whatever the namespace. */
static bool is_element(const xmlNode *node, const char *name)
{
    return node->type == XML_ELEMENT_NODE && strcmp((const char *)node->name, name) == 0;
}

static char *join_text(const xmlNode *first)
{
    GString *text = g_string_new(NULL);

    for (const xmlNode *node = first; node != NULL; node = node->next) {
        if (node->type == XML_TEXT_NODE || node->type == XML_CDATA_SECTION_NODE)
            g_string_append(text, (const char *)node->content);
    }
    return g_string_free(text, false);
}

/* A field is an attribute or a child element. The last one with any text wins. */
static char *get_field(const xmlNode *element, const char *name)
{
    const xmlAttr *attribute = xmlHasProp(element, (const xmlChar *)name);
    char *value =
        attribute != NULL && attribute->type == XML_ATTRIBUTE_NODE ? join_text(attribute->children) : NULL;

    for (const xmlNode *child = element->children; child != NULL; child = child->next) {
        g_autofree char *text = is_element(child, name) ? join_text(child->children) : NULL;

        if (text != NULL && *text != '\0') {
            g_free(value);
            value = g_steal_pointer(&text);
        }
    }
    return value;
}

/* "FILE:LINE: ", followed by "KEY: " if node lies in a property that has a name. */
static char *describe_place(const Reader *reader, const xmlNode *node, long line)
{
    while (node != NULL && !is_element(node, "property"))
        node = node->parent;
    g_autofree char *key = node != NULL ? get_field(node, "name") : NULL;

    if (key == NULL)
        return g_strdup_printf("%s:%ld: ", reader->path, line);
    return g_strdup_printf("%s:%ld: %s: ", reader->path, line, g_strstrip(key));
}

static bool fail_at(const Reader *reader, const xmlNode *node, GError **error, const char *subject,
                    const char *problem)
{
    g_autofree char *place = describe_place(reader, node, xmlGetLineNo(node));

    return error_set(error, NODE_ERROR_INVALID, "%s%s %s", place, subject, problem);
}

/* An entity could name any file or grow without bound, and skipping one would change a value silently. */
static bool refuse_entities(const Reader *reader, const xmlNode *element, const xmlNode *first,
                            GError **error)
{
    for (const xmlNode *node = first; node != NULL; node = node->next) {
        if (node->type == XML_ENTITY_REF_NODE)
            return fail_at(reader, element, error, (const char *)node->name,
                           "is an XML entity, which is not supported (use a ${variable} or xi:include)");
        if (node->type != XML_ELEMENT_NODE)
            continue;
        for (const xmlAttr *attribute = node->properties; attribute != NULL; attribute = attribute->next) {
            if (!refuse_entities(reader, node, attribute->children, error))
                return false;
        }
        if (!refuse_entities(reader, node, node->children, error))
            return false;
    }
    return true;
}

/* Hadoop passes over such a tag in silence, so obeying it would change what the node does. */
static void warn_of_letter_case(const Reader *reader, const xmlNode *node)
{
    static const char *const tags[] = {"property", "name", "value", "final", "include", "fallback", NULL};
    if (node->type != XML_ELEMENT_NODE)
        return;
    g_autofree char *lower = g_ascii_strdown((const char *)node->name, -1);

    if (g_strv_contains(tags, lower) && !is_element(node, lower))
        g_warning("%s:%ld: <%s> is ignored, as by Hadoop (write <%s>)", reader->path, xmlGetLineNo(node),
                  (const char *)node->name, lower);
}

static void read_property(const Reader *reader, const xmlNode *element)
{
    g_autofree char *name = get_field(element, "name");
    g_autofree char *value = get_field(element, "value");
    g_autofree char *final = get_field(element, "final");
    g_autofree char *origin = g_strdup_printf("%s:%ld", reader->path, xmlGetLineNo(element));

    for (const xmlNode *child = element->children; child != NULL; child = child->next)
        warn_of_letter_case(reader, child);
    if (name != NULL) {
        SiteProperty property = {g_strstrip(name), value, g_strcmp0(final, "true") == 0, origin};
        reader->on_property(&property, reader->data);
    }
}

static bool is_missing(const char *path)
{
    struct stat status;

    return stat(path, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* Hadoop looks on its class path, which starts with the configuration directory, before anywhere else. */
static char *find_include(const Reader *reader, const char *href)
{
    if (g_str_has_prefix(href, "file:")) {
        char *path = g_filename_from_uri(href, NULL, NULL);
        return path != NULL ? path : g_canonicalize_filename(href + strlen("file:"), reader->dir);
    }
    g_autofree char *in_dir = g_canonicalize_filename(href, reader->dir);
    g_autofree char *beside = g_path_get_dirname(reader->path);

    return is_missing(in_dir) ? g_canonicalize_filename(href, beside) : g_steal_pointer(&in_dir);
}

static bool read_include(Reader *reader, const xmlNode *element, GError **error)
{
    g_autofree char *href = get_field(element, "href");

    if (href == NULL)
        return true;
    if (strstr(href, "://") != NULL && !g_str_has_prefix(href, "file:"))
        return fail_at(reader, element, error, href, "cannot be included: only local files can");
    if (reader->depth == MAX_INCLUDE_DEPTH || ++reader->n_includes > MAX_INCLUDES)
        return fail_at(reader, element, error, href, "is one include too many (does it include itself?)");

    g_autofree char *path = find_include(reader, href);
    if (!is_missing(path))
        return read_file(reader, path, error);
    for (const xmlNode *child = element->children; child != NULL; child = child->next) {
        if (is_element(child, "fallback"))
            return read_children(reader, child, error);
    }
    return fail_at(reader, element, error, path, "does not exist, and its include has no fallback");
}

static bool read_children(Reader *reader, const xmlNode *parent, GError **error)
{
    for (const xmlNode *node = parent->children; node != NULL; node = node->next) {
        warn_of_letter_case(reader, node);
        if (is_element(node, "property")) {
            read_property(reader, node);
        } else if (is_element(node, "include")) {
            if (!read_include(reader, node, error))
                return false;
        } else if (node->type == XML_ELEMENT_NODE && !read_children(reader, node, error)) {
            return false;
        }
    }
    return true;
}

/* Later errors follow from the first, which is the one to mend. */
#if LIBXML_VERSION >= 21200
static void keep_first_error(void *context, const xmlError *problem)
#else
static void keep_first_error(void *context, xmlError *problem)
#endif
{
    const xmlParserCtxt *parser = context;
    Reader *reader = parser->_private;

    if (problem->level < XML_ERR_ERROR || reader == NULL || reader->syntax_error != NULL)
        return;
    g_autofree char *place = describe_place(reader, parser->node, problem->line);
    g_autofree char *message = g_strdelimit(g_strdup(problem->message), "\n", ' ');

    error_format(&reader->syntax_error, NODE_ERROR_INVALID, "%smalformed XML: %s", place,
                 g_strchomp(message));
}

static xmlDoc *parse(Reader *reader, GError **error)
{
    struct stat status;
    g_autofree char *text = NULL;
    gsize size = 0;

    if (stat(reader->path, &status) != 0) {
        error_format_errno(error, "cannot read %s", reader->path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode) || status.st_size == 0 || status.st_size > MAX_FILE_BYTES) {
        error_format(error, NODE_ERROR_INVALID, "%s:1: %s", reader->path,
                     status.st_size == 0 ? "the file is empty (it needs at least <configuration/>)"
                                         : "not a regular file of at most 64 MB");
        return NULL;
    }
    if (!g_file_get_contents(reader->path, &text, &size, error))
        return NULL;

    g_autoptr(xmlParserCtxt) parser = xmlNewParserCtxt();
    parser->_private = reader;
    parser->sax->serror = keep_first_error;
    g_autoptr(xmlDoc) document =
        xmlCtxtReadMemory(parser, text, (int)size, reader->path, NULL, XML_PARSE_NONET | XML_PARSE_BIG_LINES);
    if (reader->syntax_error != NULL) {
        g_propagate_error(error, g_steal_pointer(&reader->syntax_error));
        return NULL;
    }
    if (document == NULL)
        error_format(error, NODE_ERROR_INVALID, "%s:1: malformed XML", reader->path);
    return g_steal_pointer(&document);
}

static bool read_file(Reader *reader, const char *path, GError **error)
{
    const char *outer_path = reader->path;

    reader->path = path;
    reader->depth++;
    g_autoptr(xmlDoc) document = parse(reader, error);
    bool ok = document != NULL && refuse_entities(reader, NULL, document->children, error) &&
              read_children(reader, (const xmlNode *)document, error);
    reader->depth--;
    reader->path = outer_path;
    return ok;
}

bool site_file_read(const char *dir, const char *name, SitePropertyFunc on_property, void *data,
                    GError **error)
{
    Reader reader = {.dir = dir, .on_property = on_property, .data = data};
    g_autofree char *path = g_build_filename(dir, name, NULL);

    return is_missing(path) || read_file(&reader, path, error);
}
