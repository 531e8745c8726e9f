# Static and never sanitized, like the launcher: it runs inside a sandbox, also on machines with no compiler.
executable('syscall-probe', 'syscall_probe.c', link_args: '-static-pie', pie: false,
  override_options: launcher_options + ['b_pie=false'])
