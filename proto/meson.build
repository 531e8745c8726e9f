# The half that the launcher links: no JSON, no cryptography.
proto_plan_sources = files('limit.c')

proto_sources = proto_plan_sources

proto = declare_dependency(
  link_with: static_library('proto', proto_sources, include_directories: top, dependencies: [json_c, sodium]),
  include_directories: top,
  dependencies: [json_c, sodium])
