common_sources = files()
common_deps = [glib, threads]
subdir('conf')

common = declare_dependency(include_directories: root, dependencies: common_deps,
  link_with: static_library('common', common_sources, include_directories: root, dependencies: common_deps))
