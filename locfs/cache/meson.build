locfs_sources += files(
  'eviction.c',
  'holders.c',
  'inquiry.c',
  'janitor.c',
  'overlays.c',
  'prepare.c',
  'scopes.c',
)
