unit_tests += {'tracker/db': [tracker], 'tracker/tracker': [tracker]}
