# Programs for tests that need a fault. None is installed: the shipped code is linked unchanged, and the linker's
# --wrap puts the faults around it.
launcher_wraps = []
foreach name : ['main', 'control_apply', 'control_measure', 'channel_send', 'sandbox_fork', 'pins_close',
                'mount_setattr', 'open_tree', 'idmap_tree', 'setns', 'filter_compile', 'watch_run', 'write', 'syscall',
                'unshare', 'kernel_file_open', 'kernel_file_write', 'preopened_number', 'fexecve', 'channel_receive_sparse',
                'command_supervise', 'workload_join', 'task_run', 'space_prepare', 'layout_attach_at',
                'mount_table_has_guards', 'used_network_trace']
  launcher_wraps += '-Wl,--wrap=' + name
endforeach
static_options = launcher_options + ['b_pie=false']

executable('sabotaged-launcher', 'launcher/controls.c', 'launcher/faults.c', 'launcher/lies.c', 'launcher/start.c',
  'launcher/cgroups.c', 'launcher/interfaces.c', 'launcher/session.c', 'launcher/space.c',
  'launcher/subverted.c', 'launcher/workspace.c', 'attempts.c', 'older_landlock.c', include_directories: top,
  link_whole: launcher_code, link_args: ['-static-pie'] + launcher_wraps, pie: false,
  override_options: static_options)

executable('trusting-daemon', 'trusting_daemon.c', link_whole: daemon_code, dependencies: daemon_dependencies,
  link_args: ['-Wl,--wrap=inspect_parked', '-Wl,--wrap=inspect_waiting', '-Wl,--wrap=inspect_ready'])

executable('faulty-host-daemon', 'faulty_host.c', link_whole: daemon_code, dependencies: daemon_dependencies,
  link_args: ['-Wl,--wrap=time', '-Wl,--wrap=clock_gettime', '-Wl,--wrap=fdatasync', '-Wl,--wrap=kernel_file_write',
              '-Wl,--wrap=replay_cache_find', '-Wl,--wrap=request_decode', '-Wl,--wrap=config_load'])

core_wraps = []
foreach name : ['core_confine', 'privilege_become', 'seccomp_load', 'syscall', 'channel_send', 'channel_receive']
  core_wraps += '-Wl,--wrap=' + name
endforeach
executable('lying-core', 'core/confinement.c', 'core/requests.c', 'attempts.c', link_whole: daemon_code,
  dependencies: daemon_dependencies, link_args: core_wraps)

# Each of the four programs, with a cap on the Landlock ABI that it sees.
capped = {'sources': 'older_landlock.c', 'include_directories': top}
executable('capped-sallyport', kwargs: capped, link_whole: cli_code, dependencies: proto,
  link_args: '-Wl,--wrap=syscall')
executable('capped-sallyportd', kwargs: capped, link_whole: daemon_code, dependencies: daemon_dependencies,
  link_args: '-Wl,--wrap=syscall')
executable('capped-sallyport-launcher', kwargs: capped, link_whole: launcher_code,
  link_args: ['-static-pie', '-Wl,--wrap=syscall'], pie: false, override_options: static_options)
executable('capped-sallyport-proxy', '../../proxy/main.c', kwargs: capped, link_whole: proxy_code,
  dependencies: proxy_dependencies, link_args: '-Wl,--wrap=syscall',
  override_options: ['b_sanitize=none'])

foreach name, sources : {'enclosure': ['enclosure.c'], 'probe': ['probe.c', 'attempts.c']}
  executable(name, sources, include_directories: top, link_args: '-static', override_options: static_options)
endforeach
