locfs_sources += files(
  'operations.c',
  'read.c',
  'reply.c',
  'skeleton.c',
  'tree.c',
)
