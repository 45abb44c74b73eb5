locfs_sources += files(
  'decompressor.c',
  'format.c',
  'index.c',
  'index_builder.c',
  'indexer.c',
  'indexer_child.c',
  'sandbox.c',
  'tar_reader.c',
  'zip_end.c',
  'zip_member.c',
  'zip_reader.c',
  'zip_record.c',
  'zip_tree.c',
)
locfs_deps += [dependency('libarchive'), dependency('libseccomp')]
