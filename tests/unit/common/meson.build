unit_tests += {'common/channel': [proto], 'common/fd': [common], 'common/pool': [common]}
