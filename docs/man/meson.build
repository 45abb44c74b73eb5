scdoc = find_program('scdoc', required: false)
if not scdoc.found()
  subdir_done()
endif

foreach page : ['nmctl.1', 'locfs.8', 'nmd.8']
  if import('fs').exists(page + '.scd')
    custom_target(input: page + '.scd', output: page, command: scdoc, feed: true, capture: true, install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[1])
  endif
endforeach
