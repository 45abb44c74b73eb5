/* IndexedFormat: a mark, each log as a region of its own, a Java object that lists them, its length, and the
 * mark again. The mark is the SHA-256 of the application's id. */
#include "nmd/logs/format.h"
#include "nmd/logs/java_stream.h"
#include "proto/ipc/writable.h"

#define CONTROLLER \
    "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController"
#define STRING "Ljava/lang/String;"
#define LIST "Ljava/util/List;"
#define MAP "Ljava/util/Map;"

enum {
    MARK_SIZE = 32,
    INDEX_VERSION = 1,
};

static const NmJavaField index_fields[] = {
    {"I", "version"}, {MAP, "acls"}, {STRING, "compressName"}, {LIST, "logMetas"}, {STRING, "nodeId"},
    {STRING, "user"}, {NULL}};
static const NmJavaField upload_fields[] = {
    {"J", "uploadTimeStamp"}, {MAP, "logMetas"}, {STRING, "remoteNodeLogFileName"}, {NULL}};
static const NmJavaField log_fields[] = {{"J", "fileCompressedSize"},
                                         {"J", "fileSize"},
                                         {"J", "lastModifiedTime"},
                                         {"J", "startIndex"},
                                         {STRING, "containerId"},
                                         {STRING, "fileName"},
                                         {NULL}};

static const NmJavaClass index_class = {CONTROLLER "$IndexedLogsMeta", 5439875373, 0, index_fields};
static const NmJavaClass upload_class = {CONTROLLER "$IndexedPerAggregationLogMeta", 3929298383, 0,
                                         upload_fields};
static const NmJavaClass log_class = {CONTROLLER "$IndexedFileLogMeta", 1, 0, log_fields};

typedef struct {
    char *name;
    NmLogRegion region;
    int64_t modified_ms;
} Log;

typedef struct {
    char *id;
    GArray *logs;
} Container;

typedef struct {
    NmLogOutput *output;
    const NmLogHeader *header;
    uint8_t mark[MARK_SIZE];
    GQueue containers;
} Indexed;

static void *begin(NmLogOutput *output, const NmLogHeader *header)
{
    Indexed *file = g_new0(Indexed, 1);
    g_autoptr(GChecksum) sha = g_checksum_new(G_CHECKSUM_SHA256);
    gsize size = sizeof file->mark;

    file->output = output;
    file->header = header;
    g_checksum_update(sha, (const guchar *)header->application, -1);
    g_checksum_get_digest(sha, file->mark, &size);
    nm_log_output_write(output, file->mark, sizeof file->mark);
    return file;
}

static void log_clear(void *log)
{
    g_free(((Log *)log)->name);
}

static void container_free(void *data)
{
    Container *container = data;

    g_free(container->id);
    g_array_unref(container->logs);
    g_free(container);
}

static void add(void *state, const NmLogFile *source)
{
    Indexed *file = state;
    Container *container = g_queue_peek_tail(&file->containers);

    if (container == NULL || !g_str_equal(container->id, source->container)) {
        container = g_new(Container, 1);
        *container = (Container){g_strdup(source->container), g_array_new(false, false, sizeof(Log))};
        g_array_set_clear_func(container->logs, log_clear);
        g_queue_push_tail(&file->containers, container);
    }
    nm_log_output_begin_region(file->output, file->header->compress);
    nm_log_output_copy(file->output, source->fd, 0, source->size);

    Log log = {g_strdup(source->name), nm_log_output_end_region(file->output), source->modified_ms};
    g_array_append_val(container->logs, log);
}

static void put_container(NmJavaStream *java, const Container *container)
{
    nm_java_put_string(java, container->id);
    nm_java_begin_list(java, container->logs->len);
    for (unsigned i = 0; i < container->logs->len; i++) {
        const Log *log = &g_array_index(container->logs, Log, i);

        nm_java_begin_object(java, &log_class);
        writable_put_u64(java->bytes, log->region.stored_size);
        writable_put_u64(java->bytes, log->region.raw_size);
        writable_put_u64(java->bytes, log->modified_ms);
        writable_put_u64(java->bytes, log->region.offset);
        nm_java_put_string(java, container->id);
        nm_java_put_string(java, log->name);
    }
    nm_java_end_collection(java);
}

static void put_upload(NmJavaStream *java, const Indexed *file)
{
    nm_java_begin_object(java, &upload_class);
    writable_put_u64(java->bytes, file->header->time_ms);
    nm_java_begin_map(java, file->containers.length);
    for (const GList *link = file->containers.head; link != NULL; link = link->next)
        put_container(java, link->data);
    nm_java_end_collection(java);
    nm_java_put_string(java, file->header->file_name);
}

static void put_index(NmJavaStream *java, const Indexed *file)
{
    const NmLogHeader *header = file->header;

    nm_java_begin_object(java, &index_class);
    writable_put_u32(java->bytes, INDEX_VERSION);
    nm_java_begin_map(java, header->view_acl != NULL);
    if (header->view_acl != NULL) {
        nm_java_put_enum(java, "org.apache.hadoop.yarn.api.records.ApplicationAccessType", "VIEW_APP");
        nm_java_put_string(java, header->view_acl);
    }
    nm_java_end_collection(java);
    nm_java_put_string(java, header->compress ? "gz" : "none");
    nm_java_begin_list(java, 1);
    put_upload(java, file);
    nm_java_end_collection(java);
    nm_java_put_string(java, header->node_id);
    nm_java_put_string(java, header->user);
}

static void finish(void *state)
{
    Indexed *file = state;
    g_autoptr(NmJavaStream) java = nm_java_stream_new();

    put_index(java, file);
    writable_put_u32(java->bytes, java->bytes->len);
    g_byte_array_append(java->bytes, file->mark, sizeof file->mark);
    nm_log_output_write(file->output, java->bytes->data, java->bytes->len);
    g_list_free_full(file->containers.head, container_free);
    g_free(file);
}

const NmLogFormat nm_log_format_indexed = {
    .java_class = CONTROLLER, .begin = begin, .add = add, .finish = finish};
