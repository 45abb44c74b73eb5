nmd_sources += files('ids.c')
