# nmd carries the adapter as text and compiles it at first use, so building nmd needs no JDK.
adapter = configuration_data()
foreach macro, file : {'ADAPTER_SOURCE': 'AuxiliaryHost.java', 'LAUNCH_SCRIPT': 'launch.sh'}
  text = import('fs').read(file).replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  adapter.set(macro, '"' + text + '"')
endforeach
configure_file(output: 'adapter.h', configuration: adapter)

nmd_sources += files('auxiliary.c', 'command.c', 'jvm.c')
