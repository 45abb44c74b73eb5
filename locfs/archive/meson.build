locfs_sources += files('index.c', 'index_builder.c')
