# One program for each test_NAME.c. test_keys also runs the openssl command.
unit_support = static_library('unit_support', 'unit.c', config_sources, proxy_parse_sources, dependencies: [proto, check])

foreach name : ['authorize', 'base64', 'budget', 'command_state', 'config', 'destination', 'envelope', 'filter',
                'grant', 'json', 'kept', 'keys', 'measured', 'phase', 'proxy_parsers', 'replay', 'request', 'scheduler',
                'snapshot', 'text']
  program = executable('test_' + name, 'test_' + name + '.c', link_with: [unit_support, daemon_code, launcher_code],
    dependencies: [proto, check, libevent])
  test(name, program, suite: 'unit', timeout: 180)
endforeach

test('freezer', executable('test_freezer', 'test_freezer.c', link_with: [unit_support, daemon_code, launcher_code],
  dependencies: [proto, check, libevent], link_args: '-Wl,--wrap=kill'), suite: 'unit', timeout: 180)
