nmd_sources += files('control.c', 'report.c', 'run.c')
