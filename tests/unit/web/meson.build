unit_tests += {'web/names': [nmd]}
