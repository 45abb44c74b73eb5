locfs_sources += files(
  'control.c',
  'manage.c',
  'peer.c',
  'report.c',
  'verify.c',
)
