#include "nmd/launch/process_table.h"
#include "common/fd.h"
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_SESSION = 6,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_CHILD_USER_TIME = 16,
    STAT_CHILD_SYSTEM_TIME = 17,
    STAT_START_TIME = 22,
    STAT_VIRTUAL_BYTES = 23,
    STAT_RESIDENT_PAGES = 24,
    STAT_SIZE = 1024,
};

static bool read_file(pid_t pid, const char *name, char text[STAT_SIZE])
{
    char path[64];

    g_snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, STAT_SIZE - 1);

    text[MAX(size, 0)] = '\0';
    return size > 0;
}

static void parse_numbers(char *text, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = g_ascii_strtoull(text, &text, 10);
}

bool nm_process_info_read(pid_t pid, NmProcessInfo *info)
{
    char text[STAT_SIZE];
    uint64_t fields[STAT_RESIDENT_PAGES + 1] = {};

    if (!read_file(pid, "stat", text))
        return false;
    /* The name may hold anything, parentheses too. The one-letter state follows it. */
    char *name = strchr(text, '('), *name_end = strrchr(text, ')');

    if (name == NULL || name_end == NULL || strlen(name_end) < strlen(") S "))
        return false;
    parse_numbers(name_end + strlen(") S "), fields + STAT_PARENT, G_N_ELEMENTS(fields) - STAT_PARENT);
    *name_end = '\0';
    *info = (NmProcessInfo){
        .pid = pid,
        .parent = (pid_t)fields[STAT_PARENT],
        .group = (pid_t)fields[STAT_GROUP],
        .session = (pid_t)fields[STAT_SESSION],
        .start_ticks = fields[STAT_START_TIME],
        .own_ticks = fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME],
        .reaped_ticks = fields[STAT_CHILD_USER_TIME] + fields[STAT_CHILD_SYSTEM_TIME],
        .virtual_bytes = fields[STAT_VIRTUAL_BYTES],
        .resident_bytes = fields[STAT_RESIDENT_PAGES] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    g_strlcpy(info->name, name + 1, sizeof info->name);
    return true;
}

uint64_t nm_process_read_anonymous_bytes(pid_t pid)
{
    char text[STAT_SIZE];
    uint64_t pages[3]; /* mapped, resident, and resident but shared with a file */

    if (!read_file(pid, "statm", text))
        return 0;
    parse_numbers(text, pages, G_N_ELEMENTS(pages));
    return (pages[1] - MIN(pages[1], pages[2])) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static int compare_parents(const void *a, const void *b)
{
    return ((const NmProcessInfo *)a)->parent - ((const NmProcessInfo *)b)->parent;
}

GArray *nm_process_table_read(void)
{
    GArray *table = g_array_new(false, false, sizeof(NmProcessInfo));
    g_autoptr(GDir) listing = g_dir_open("/proc", 0, NULL);

    for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;) {
        NmProcessInfo info;

        if (g_ascii_isdigit(name[0]) && nm_process_info_read((pid_t)g_ascii_strtoll(name, NULL, 10), &info))
            g_array_append_val(table, info);
    }
    g_array_sort(table, compare_parents);
    return table;
}

static void add_children(const GArray *table, pid_t parent, GPtrArray *found)
{
    unsigned low = 0, high = table->len;

    while (low < high) {
        unsigned middle = low + (high - low) / 2;

        if (g_array_index(table, NmProcessInfo, middle).parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < table->len && g_array_index(table, NmProcessInfo, low).parent == parent; low++)
        g_ptr_array_add(found, &g_array_index(table, NmProcessInfo, low));
}

GPtrArray *nm_process_table_find_descendants(const GArray *table, pid_t ancestor)
{
    GPtrArray *found = g_ptr_array_new();

    add_children(table, ancestor, found);
    /* The table is not read in one instant, so a reused id could close a cycle. */
    for (unsigned i = 0; i < found->len && found->len <= table->len; i++)
        add_children(table, ((const NmProcessInfo *)found->pdata[i])->pid, found);
    return found;
}

uint64_t nm_ticks_now(void)
{
    struct timespec now;
    int64_t per_second = sysconf(_SC_CLK_TCK);

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)(now.tv_sec * per_second + now.tv_nsec / (1000000000 / per_second));
}

char *nm_boot_id_read(void)
{
    char *id = NULL;

    return g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL) ? g_strstrip(id)
                                                                                   : g_strdup("unknown");
}
