archive_fixture = declare_dependency(sources: files('fixture.c'), dependencies: [locfs, dependency('zlib')])
unit_tests += {
  'archive/index': [archive_fixture],
  'archive/sandbox': [locfs],
  'archive/tar': [archive_fixture],
  'archive/zip': [archive_fixture],
}
