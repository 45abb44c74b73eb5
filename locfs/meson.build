locfs_sources = files()
locfs_deps = [tracker, fuse, isal, crypto]
subdir('archive')
subdir('source')
subdir('keeper')

locfs = declare_dependency(dependencies: locfs_deps,
  link_with: static_library('locfs', locfs_sources, dependencies: locfs_deps))
