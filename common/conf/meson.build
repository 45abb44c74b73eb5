common_sources += files('conf.c', 'layout.c', 'service.c', 'site_file.c', 'typed.c')
common_deps += dependency('libxml-2.0')
common_sources += files('disk.c')
common_sources += files('accounts.c')
