proto_sources += files('pipeline.c', 'session.c', 'writer.c')
