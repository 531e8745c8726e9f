supervisor_sources = files(
  'denials.c',
  'files/at_limit.c',
  'files/changes.c',
  'files/parcel.c',
  'files/patterns.c',
  'files/walk.c',
  'supervisor.c',
  'usage.c',
  'watch.c')
