locfs_sources = files('worker.c')
locfs_deps = [tracker, fuse, isal, crypto]
subdir('archive')
subdir('source')
subdir('keeper')
subdir('content')
subdir('fs')
subdir('cache')
subdir('control')

locfs = declare_dependency(dependencies: locfs_deps,
  link_with: static_library('locfs', locfs_sources, dependencies: locfs_deps))

locfs_program = executable('locfs', 'keeper/main.c', dependencies: locfs, install: true)
