nmd_sources += files('aggregator.c', 'indexed.c', 'java_stream.c', 'local.c', 'logs.c', 'output.c', 'policy.c',
  'remote.c', 'retention.c', 'settings.c', 'tfile.c', 'upload.c')
nmd_deps += [isal, cc.find_library('m')]
