proto_sources += files('account.c', 'arena.c', 'channel.c')
