proto_sources += files('arena.c', 'buffer.c', 'handshake.c', 'listen.c', 'peer.c', 'server.c')
