project('nmd', 'c', version: '0.1.0', license: 'Apache-2.0', meson_version: '>= 1.0.0',
  default_options: ['warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
assert(cc.version().version_compare(cc.get_id() == 'clang' ? '>= 22' : '>= 16'),
  'the code is C23, and needs GCC 16 or clang 22; set CC to one of them')

# Debian 12's meson has no c_std for C23.
add_project_arguments('-std=gnu23', '-D_GNU_SOURCE', '-DFUSE_USE_VERSION=314', '-DVERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wno-missing-field-initializers',
  '-fstack-protector-strong', language: 'c')

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

root = include_directories('.')
glib = dependency('glib-2.0', version: '>= 2.66')
threads = dependency('threads')
protobuf_c = dependency('libprotobuf-c')
lmdb = dependency('lmdb')
fuse = dependency('fuse3', version: '>= 3.14')
curl = dependency('libcurl')
isal = dependency('libisal')
crypto = dependency('libcrypto')
jansson = dependency('jansson')

subdir('common')
subdir('proto')
subdir('tracker')
subdir('locfs')
subdir('nmd')
subdir('tools')
subdir('etc')
subdir('docs/man')
subdir('tests/unit')
subdir('tests/fuzz')
