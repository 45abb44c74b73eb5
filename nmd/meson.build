nmd_sources = files('admission.c', 'application.c', 'as_user.c', 'container.c', 'container_machine.c',
  'database.c', 'dirs.c', 'dispatcher.c', 'execution.c', 'fetches.c', 'lifecycle.c', 'localizer.c',
  'log_monitor.c', 'messages.c', 'monitor.c', 'node.c', 'plan.c', 'records.c', 'scheduler.c', 'settings.c',
  'store.c')
nmd_deps = [proto, lmdb]
subdir('launch')
subdir('control')
subdir('yarn')
subdir('shuffle')
subdir('auxiliary')
subdir('logs')
subdir('web')

nmd = declare_dependency(dependencies: nmd_deps,
  link_with: static_library('nmd', nmd_sources, dependencies: nmd_deps))
executable('nmd', 'main.c', 'modules.c', dependencies: nmd, install: true)
