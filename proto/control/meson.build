proto_sources += files('account.c', 'channel.c')
