unit_tests += {'wire/sasl': [proto]}
