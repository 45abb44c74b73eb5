cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

# Each folder adds {'folder/name': [dependencies]} for its folder/name_test.c.
unit_tests = {}
foreach folder : ['common', 'conf', 'tracker', 'wire', 'archive', 'keeper', 'nmd', 'yarn', 'services', 'web']
  subdir(folder)
endforeach

foreach name, dependencies : unit_tests
  test(name, executable(name.underscorify() + '_test', name + '_test.c', dependencies: [cmocka, dependencies],
    build_by_default: false), timeout: 120)
endforeach
