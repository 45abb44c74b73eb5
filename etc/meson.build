foreach unit : ['locfs.service', 'nmd.service']
  configure_file(input: 'systemd' / unit + '.in', output: unit, install_dir: 'lib/systemd/system',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')})
endforeach

data = get_option('datadir')
install_data('completions/nmctl.bash', rename: 'nmctl', install_dir: data / 'bash-completion/completions')
install_data('completions/_nmctl', install_dir: data / 'zsh/site-functions')
install_data('yarn-site.xml', 'default/nmd', rename: ['yarn-site.xml', 'default'], install_dir: data / 'doc/nmd/examples')
