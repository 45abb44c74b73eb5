unit_tests += {'services/logs': [nmd], 'services/modules': [rig], 'services/shuffle': [nmd]}
