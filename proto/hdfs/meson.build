proto_sources += files('datanode.c', 'erasure.c', 'mount_table.c', 'namenode.c', 'packets.c', 'reader.c',
  'replicas.c', 'striped.c', 'transfer_sasl.c', 'url.c')
proto_deps += [isal]
