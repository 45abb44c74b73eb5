nmd_sources += files('acl.c', 'audit.c', 'principal.c')
