config_sources = files(
  'config.c',
  'cores.c',
  'folders.c',
  'grant.c',
  'grant_parse.c',
  'settings_parse.c',
)
