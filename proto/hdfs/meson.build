proto_sources += files('datanode.c', 'mount_table.c', 'namenode.c', 'transfer_sasl.c', 'url.c')
proto_deps += [isal]
