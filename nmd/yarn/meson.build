nmd_sources += files(
  'acl.c', 'convert.c', 'departed.c', 'exception.c', 'exchange.c', 'health.c', 'ids.c', 'keys.c',
  'label_text.c', 'link.c', 'member.c', 'methods.c', 'periodic.c', 'port.c', 'provider.c', 'script.c',
  'settings.c', 'status.c', 'tokens.c', 'yarn.c',
)
