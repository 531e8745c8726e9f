project('sallyport',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized', 'b_pie=true'])

wheel = get_option('wheel')
if wheel != 'no'
  subdir('packaging/wheel')
endif
if wheel == 'client'
  subdir_done()
endif

add_languages('c', native: false)
cc = meson.get_compiler('c')
fs = import('fs')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSALLYPORT_VERSION="@0@"'.format(meson.project_version()),
  '-DSALLYPORT_LIBEXEC="@0@"'.format(get_option('libexecdir') / 'sallyport'),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wundef',
    '-Wimplicit-fallthrough', '-Wno-format-truncation', '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fno-common',
    host_machine.cpu_family() == 'aarch64' ? '-mbranch-protection=standard' : '-fcf-protection'),
  language: 'c')
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

top = include_directories('.')

# A wheel goes to machines that lack our libraries. Where their archives are missing, it is for this machine alone.
static_wheel = wheel == 'full'
foreach name : static_wheel ? ['json-c', 'sodium', 'nettle', 'event_core', 'event_extra', 'seccomp', 'ssl', 'crypto'] : []
  static_wheel = cc.find_library(name, static: true, required: get_option('static_wheel')).found() and static_wheel
endforeach
linking = static_wheel ? {'c_args': '-fPIE', 'link_args': '-static-pie', 'pie': false} : {}
linking_options = static_wheel ? ['b_pie=false'] : []
# A wheel has no libexec, and a program looks beside itself first.
helpers = wheel == 'full' ? get_option('bindir') : get_option('libexecdir') / 'sallyport'

finding = {'static': static_wheel, 'not_found_message': 'docs/install.md lists the packages that a build needs'}
json_c = dependency('json-c', kwargs: finding)
sodium = dependency('libsodium', kwargs: finding)
nettle = dependency('nettle', kwargs: finding)
libevent = dependency('libevent_core', kwargs: finding)
libevent_extra = dependency('libevent_extra', kwargs: finding)
libseccomp = dependency('libseccomp', kwargs: finding)
openssl = dependency('openssl', version: '>=3.0', kwargs: finding)

# Each folder lists its sources; the programs are linked here so that they sit side by side in the build folder.
subdir('proto')
subdir('daemon/config')
subdir('daemon')
subdir('launcher')
subdir('proxy')
subdir('image')
subdir('client/cli')

cli_code = static_library('cli', cli_sources, include_directories: top, dependencies: proto_headers,
  link_with: proto_code)
# Loading shared libraries would take a tenth of a short `sallyport run`.
static_cli = get_option('b_sanitize') == 'none'
cli_archives = []
foreach name : ['json-c', 'nettle', 'sodium']
  cli_archives += cc.find_library(name, static: true, required: get_option('static_cli'))
  static_cli = static_cli and cli_archives[-1].found()
endforeach
if static_cli
  sallyport = executable('sallyport', link_whole: cli_code, dependencies: cli_archives, link_args: '-static-pie',
    pie: false, override_options: ['b_pie=false'], install: true)
else
  sallyport = executable('sallyport', link_whole: cli_code, dependencies: proto, install: true)
endif

daemon_dependencies = [proto, libevent, libseccomp, dependency('threads')]
daemon_code = static_library('daemon', daemon_sources, config_sources, dependencies: daemon_dependencies)
sallyportd = executable('sallyportd', static_wheel ? 'packaging/wheel/files_only.c' : [], link_whole: daemon_code,
  dependencies: daemon_dependencies, kwargs: linking, override_options: linking_options, install: true)

# Static, because one starts for every run. Never sanitized: a sanitizer's runtime cannot live inside the sandbox.
launcher_options = ['b_sanitize=none']
launcher_code = static_library('launcher', launcher_sources, proto_plan_sources, 'proto/wire/digest.c',
  dependencies: [proto_headers, cc.find_library('nettle', static: true)], include_directories: top, override_options: launcher_options)
launcher = executable('sallyport-launcher', link_whole: launcher_code, link_args: '-static-pie', pie: false,
  override_options: launcher_options + ['b_pie=false'], install: true, install_dir: helpers)

# Never sanitized either, since it confines itself as tightly. Its parsers are, in the unit tests and fuzzers.
proxy_dependencies = [libevent_extra, libevent, libseccomp]
proxy_code = static_library('proxy', proxy_sources, proto_proxy_sources, include_directories: top,
  dependencies: proxy_dependencies, override_options: ['b_sanitize=none'])
foreach name, parts : {
  'sallyport-proxy': [files('proxy/main.c'), []],
  'sallyport-secret-proxy': [proxy_secret_sources + proto_secret_proxy_sources, [openssl, nettle]],
}
  executable(name, parts[0], include_directories: top, link_with: proxy_code,
    dependencies: proxy_dependencies + parts[1], kwargs: linking,
    override_options: ['b_sanitize=none'] + linking_options, install: true, install_dir: helpers)
endforeach

# Static, because its sandbox holds no libraries, and never sanitized. Its parsers are, in a fuzzer.
image_archives = []
foreach name : ['archive', 'z', 'zstd', 'json-c', 'nettle', 'sodium']
  image_archives += cc.find_library(name, static: true)
endforeach
image_proto = static_library('image_proto', proto_image_sources, include_directories: top, dependencies: proto_headers,
  override_options: launcher_options)
# Without --gc-sections, libarchive's tar writer brings in every other format and the libraries that those need.
executable('sallyport-image', image_sources, include_directories: top, link_with: image_proto, c_args: '-fPIE',
  dependencies: proto_headers + image_archives, link_args: ['-static-pie', '-Wl,--gc-sections'], pie: false,
  override_options: launcher_options + ['b_pie=false'], install: true, install_dir: helpers)

# No wheel has these, since libmicrohttpd brings GnuTLS, and libnats OpenSSL, with all that those need.
if wheel == 'no'
  subdir('serve')
  executable('sallyport-serve', serve_sources, link_with: cli_code, install: true, install_dir: helpers,
    dependencies: [proto, libseccomp, dependency('libmicrohttpd', kwargs: finding), dependency('zlib'),
      dependency('threads')])
  subdir('fleet')
  executable('sallyport-fleet', fleet_sources, link_with: cli_code, install: true, install_dir: helpers,
    dependencies: [proto, libevent, dependency('libnats', kwargs: finding), dependency('threads')])
  subdir('packaging')
  subdir('tests')
endif
