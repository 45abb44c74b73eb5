proto_sources += files('address.c', 'cipher.c', 'client.c', 'connection.c', 'credentials.c', 'exception.c',
  'frame.c', 'idle.c', 'kerberos.c', 'sasl.c', 'security.c', 'stream.c', 'writable.c')
gssapi = dependency('krb5-gssapi')
proto_deps += [crypto, dependency('libsasl2'), dependency('krb5'), gssapi]
