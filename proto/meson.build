protoc = find_program('protoc-c')
proto_headers = []
proto_sources = []
foreach name : ['rpc', 'hdfs', 'hdfs_write', 'yarn', 'yarn_service', 'locfs', 'tracker', 'nmd', 'nmd_store']
  generated = custom_target(input: name + '.proto', output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=' + meson.project_source_root(), '--c_out=' + meson.project_build_root(),
      meson.current_source_dir() / name + '.proto'])
  proto_sources += generated
  proto_headers += generated[1]
endforeach

proto_deps = [common, protobuf_c]
subdir('control')
subdir('ipc')
subdir('ipc_server')
subdir('hdfs')
subdir('hdfs_writer')

proto = declare_dependency(sources: proto_headers, dependencies: proto_deps,
  link_with: static_library('proto', proto_sources, dependencies: proto_deps))
