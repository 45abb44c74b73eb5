foreach name : ['address', 'client', 'credentials', 'erasure', 'mount_table', 'packets', 'sasl']
  unit_tests += {'wire' / name: [proto]}
endforeach
