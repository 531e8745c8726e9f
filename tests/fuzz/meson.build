# A target is fuzz_NAME.c, its seeds in seeds/NAME/ and a line here. tests/fuzz/run builds them, instrumented.
fuzz_targets = [
  'channel',
  'config',
  'destinations',
  'evidence',
  'http',
  'paths',
  'request',
  'signing',
  'wire',
]

fuzz_support = static_library('fuzz_support', 'fuzz.c', supervisor_file_sources, proxy_parse_sources,
  dependencies: proto, build_by_default: false)

foreach name : fuzz_targets
  executable('fuzz_' + name, 'fuzz_' + name + '.c', link_with: [fuzz_support, daemon_code, cli_code],
    dependencies: daemon_dependencies, link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
