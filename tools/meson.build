nmctl_sources = files(
  'choice.c',
  'listing.c',
  'log_file.c',
  'main.c',
  'mounts.c',
  'namespace.c',
  'options.c',
  'private_node.c',
  'program.c',
  'record.c',
  'relay.c',
  'session.c',
  'supervisor.c',
  'table.c',
  'text.c',
  'url.c',
  'views.c',
  'wanted.c',
)
foreach command : ['doctor', 'drain', 'evict', 'fetch', 'info', 'kill', 'logs', 'ls', 'pin', 'ps', 'run', 'status',
  'top', 'upgrade', 'verify']
  nmctl_sources += files('commands' / command + '.c')
endforeach

executable('nmctl', nmctl_sources, dependencies: proto, install: true)
