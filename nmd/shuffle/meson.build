nmd_sources += files('jobs.c', 'outputs.c', 'reply.c', 'request.c', 'server.c', 'shuffle.c')
nmd_deps += [cc.find_library('http_parser', has_headers: 'http_parser.h'), crypto, isal]
