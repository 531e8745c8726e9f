# A target is fuzz_NAME.c, its seeds in seeds/NAME/ and a line here. tests/fuzz/run builds them, instrumented.
fuzz_targets = [
  'channel',
  'config',
  'destinations',
  'evidence',
  'http',
  'monitor',
  'names',
  'packets',
  'paths',
  'request',
  'signing',
  'tree',
  'wire',
]

fuzz_support = static_library('fuzz_support', 'fuzz.c', supervisor_file_sources, proxy_parse_sources,
  dependencies: proto, build_by_default: false)

# The functions that a target replaces with its own __wrap_NAME.
wrapped = {
  'monitor': ['removals_add', 'event_add', 'ids_claim', 'ids_release', 'inspect_child', 'inspect_parked',
              'inspect_ready', 'inspect_waiting', 'kill', 'spawner_run', 'syscall', 'system_tree_take'],
}

foreach name : fuzz_targets
  link_args = ['-fsanitize=fuzzer']
  foreach function : wrapped.get(name, [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable('fuzz_' + name, 'fuzz_' + name + '.c', link_with: [fuzz_support, daemon_code, cli_code],
    dependencies: daemon_dependencies, link_args: link_args, build_by_default: false)
endforeach

# A program of its own, which shares only proto/ with the others.
executable('fuzz_image', 'fuzz_image.c', image_import_sources, link_with: fuzz_support,
  dependencies: [proto, cc.find_library('archive'), cc.find_library('z'), dependency('threads')],
  link_args: '-fsanitize=fuzzer', build_by_default: false)

executable('fuzz_serve', 'fuzz_serve.c', serve_parse_sources, files('../../serve/base/failure.c'),
  link_with: [fuzz_support, cli_code], dependencies: [proto, dependency('zlib')], link_args: '-fsanitize=fuzzer',
  build_by_default: false)

executable('fuzz_upload', 'fuzz_upload.c', serve_parse_sources, files('../../serve/base/failure.c'),
  link_with: [fuzz_support, cli_code], dependencies: [proto, dependency('zlib')], link_args: '-fsanitize=fuzzer',
  build_by_default: false)

executable('fuzz_answer', 'fuzz_answer.c', files('../../serve/ports/answer.c'), link_with: fuzz_support,
  dependencies: proto, link_args: '-fsanitize=fuzzer', build_by_default: false)

executable('fuzz_swap', 'fuzz_swap.c', proxy_swap_sources, link_with: fuzz_support, dependencies: proto,
  link_args: '-fsanitize=fuzzer', build_by_default: false)

executable('fuzz_fleet', 'fuzz_fleet.c', fleet_decoder_sources, files('../../daemon/core/admission/copy.c'),
  link_with: [fuzz_support, cli_code], dependencies: proto, link_args: '-fsanitize=fuzzer', build_by_default: false)

executable('fuzz_frames', 'fuzz_frames.c', fleet_channel_sources, link_with: fuzz_support,
  dependencies: [proto, libevent], link_args: '-fsanitize=fuzzer', build_by_default: false)
