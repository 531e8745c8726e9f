units = 'lib/systemd/system'
install_data('sallyport.socket', '../sallyport-reload.path', install_dir: units)
foreach template : ['sallyport.service.in', 'sallyport-serve.service.in', 'sallyport-fleet-host.service.in',
                    'sallyport-fleet-gateway.service.in', '../sallyport-reload.service.in']
  configure_file(input: template, output: '@BASENAME@', install_dir: units,
    configuration: {'lifecycle': lifecycle, 'manager': '--system', 'bindir': bindir})
endforeach
