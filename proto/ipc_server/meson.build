proto_sources += files('buffer.c', 'handshake.c', 'listen.c', 'peer.c', 'server.c')
