locfs_sources += files(
  'operations.c',
  'read.c',
  'refresh.c',
  'reply.c',
  'scan.c',
  'skeleton.c',
  'tree.c',
)
