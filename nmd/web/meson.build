nmd_sources += files(
  'acl.c',
  'audit.c',
  'cache_client.c',
  'conf_page.c',
  'counters.c',
  'document.c',
  'history.c',
  'http.c',
  'jmx.c',
  'keystore.c',
  'log_folder.c',
  'log_page.c',
  'login.c',
  'page.c',
  'principal.c',
  'prometheus.c',
  'rest.c',
  'rest_logs.c',
  'routes.c',
  'site.c',
  'web.c',
)
nmd_deps += [dependency('libmicrohttpd'), dependency('krb5-gssapi'), dependency('krb5'), crypto, jansson]

foreach asset : ['log.js', 'page.css', 'page.html', 'page.js']
  nmd_sources += custom_target(input: 'assets' / asset, output: asset + '.inc', capture: true,
    command: [find_program('embed'), '@INPUT@'])
endforeach
