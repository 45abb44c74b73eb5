# Each target is NAME_fuzz.c with its inputs in seeds/NAME. See README.md.
fuzz_targets = {
  'channel': [proto],
  'credentials': [proto],
  'hdfs_packets': [proto],
  'index': [locfs],
  'rpc_reply': [proto],
  'shuffle': [nmd],
  'rpc_server': [nmd],
  'tar': [locfs],
  'yarn_token': [nmd],
  'zip': [locfs],
}

foreach name, dependencies : fuzz_targets
  sources = [name + '_fuzz.c', 'fuzz.c']
  test('fuzz/' + name, executable(name + '_replay', sources, 'replay.c', dependencies: [common, dependencies],
    build_by_default: false), args: meson.current_source_dir() / 'seeds' / name, timeout: 120)
  if get_option('fuzz')
    executable(name + '_fuzz', sources, dependencies: [common, dependencies], link_args: '-fsanitize=fuzzer')
  endif
endforeach
