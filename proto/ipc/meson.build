proto_sources += files('address.c', 'cipher.c', 'client.c', 'connection.c', 'credentials.c', 'exception.c',
  'frame.c', 'idle.c', 'kerberos.c', 'rc4.c', 'sasl.c', 'security.c', 'stream.c', 'writable.c')
proto_deps += [crypto, dependency('libsasl2'), dependency('krb5'), dependency('krb5-gssapi'),
  cc.find_library('dl', required: false)]
