unit_tests += {
  'yarn/disk': [common],
  'yarn/names': [nmd],
  'yarn/settings': [nmd],
}
