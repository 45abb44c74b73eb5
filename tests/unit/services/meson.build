unit_tests += {'services/shuffle': [nmd]}
