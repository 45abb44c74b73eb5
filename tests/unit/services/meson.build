unit_tests += {'services/logs': [nmd], 'services/shuffle': [nmd]}
