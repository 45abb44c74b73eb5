nmd_sources += files('auxiliary.c', 'command.c', 'jvm.c')
