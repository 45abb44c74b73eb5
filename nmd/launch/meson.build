nmd_sources += files('cgroup.c', 'cgroup_plan.c', 'child.c', 'environment.c', 'launcher.c', 'links.c',
  'log_tails.c', 'parent.c', 'process.c', 'process_table.c', 'script.c')
