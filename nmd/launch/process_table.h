/* The machine's processes, from /proc. Any thread may call these. */
#pragma once
#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid, parent, group, session;
    char name[16];
    uint64_t start_ticks;
    uint64_t own_ticks, reaped_ticks; /* processor time: its own, and that of children it has waited for */
    uint64_t virtual_bytes, resident_bytes;
} NmProcessInfo;

bool nm_process_info_read(pid_t pid, NmProcessInfo *info);
/* Its resident memory without mapped files, or 0. */
uint64_t nm_process_read_anonymous_bytes(pid_t pid);

/* An array of NmProcessInfo, sorted by parent. */
GArray *nm_process_table_read(void);
/* Pointers into the table, without `ancestor` itself. */
GPtrArray *nm_process_table_find_descendants(const GArray *table, pid_t ancestor);

/* The time since boot, in the unit of start_ticks. */
uint64_t nm_ticks_now(void);
/* Differs for each boot of the machine. */
char *nm_boot_id_read(void);
