scratch = declare_dependency(sources: 'scratch.c')
rig = declare_dependency(sources: ['rig.c', 'scripted_locfs.c'], dependencies: [nmd, scratch])

unit_tests += {
  'nmd/accounts': [common, scratch],
  'nmd/cgroup': [nmd, scratch],
  'nmd/child': [nmd, scratch],
  'nmd/container': [rig],
  'nmd/files': [nmd, scratch],
  'nmd/machine': [nmd],
  'nmd/recovery': [rig],
  'nmd/script': [nmd, scratch],
  'nmd/store': [nmd, scratch],
}
