/* Reading ahead across files. The kernel reads ahead only inside one, so a job that reads a tree in the order
 * of its listings would wait for a request for each. Such a job is noticed, and the small files that come
 * next are put into the page cache before it opens them. For any thread. */
#pragma once
#include "locfs/fs/tree.h"

/* Notes a READ of the start of a file. */
void scan_note(const TreeNode *node);
