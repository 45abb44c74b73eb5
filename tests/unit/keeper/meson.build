unit_tests += {
  'keeper/journal': [locfs],
  'keeper/poison': [locfs],
}
