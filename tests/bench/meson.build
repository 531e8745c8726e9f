executable('stopwatch', 'stopwatch.c', link_with: [cli_code, launcher_code], dependencies: proto)
executable('rally', 'rally.c')
