executable('stopwatch', 'stopwatch.c',
  '../../client/cli/connection.c', '../../client/cli/signing.c', '../../client/cli/spelling.c',
  link_with: launcher_code, dependencies: proto)
