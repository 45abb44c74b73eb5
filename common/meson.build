common_sources = files('cancel.c', 'error.c', 'fd.c', 'log.c', 'machine.c', 'number.c', 'pool.c')
common_deps = [glib, threads]
subdir('conf')

common = declare_dependency(include_directories: root, dependencies: common_deps,
  link_with: static_library('common', common_sources, include_directories: root, dependencies: common_deps))
