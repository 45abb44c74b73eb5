proto_sources += files('channel.c')
