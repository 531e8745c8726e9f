# Everything goes beneath the prefix. systemd looks in /usr and /usr/local.
prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
datadir = get_option('datadir')
lifecycle = fs.read('systemd/lifecycle.in').strip().replace('@bindir@', bindir)

subdir('systemd/system')
subdir('systemd/user')
install_data('systemd/sysusers.conf', rename: 'sallyport.conf', install_dir: 'lib/sysusers.d')

configure_file(input: 'apparmor/sallyport-launcher.in', output: '@BASENAME@',
  configuration: {'libexecdir': prefix / get_option('libexecdir') / 'sallyport'},
  install_dir: datadir / 'sallyport/apparmor')
install_data('nats/nats-server.conf', install_dir: datadir / 'sallyport/nats')

install_man('man/sallyport.1', 'man/sallyportd.8', 'man/sallyportd.json.5')
install_data('completion/sallyport.bash', rename: 'sallyport', install_dir: datadir / 'bash-completion/completions')
install_symlink('sallyportd', pointing_to: 'sallyport', install_dir: datadir / 'bash-completion/completions')
