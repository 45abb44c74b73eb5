unit_tests += {'conf/conf': [common], 'conf/layout': [common], 'conf/service': [common]}
