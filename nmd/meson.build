nmd_sources = files()
nmd_deps = [proto, lmdb]
subdir('yarn')
subdir('shuffle')
subdir('auxiliary')
subdir('logs')
subdir('web')

nmd = declare_dependency(dependencies: nmd_deps,
  link_with: static_library('nmd', nmd_sources, dependencies: nmd_deps))
