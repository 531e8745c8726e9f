# The half that the launcher links: no JSON, no cryptography.
proto_plan_sources = files(
  'kernel/cgroup.c',
  'kernel/cgroup_files.c',
  'kernel/cgroup_memory.c',
  'messages/channel.c',
  'messages/control.c',
  'kernel/kernel_file.c',
  'kernel/privilege.c',
  'scope/cpus.c',
  'scope/glob.c',
  'scope/limit.c',
  'scope/scope.c',
  'kernel/mountinfo.c',
  'messages/plan.c',
  'messages/report.c',
  'messages/variables.c',
  'base/error.c',
  'base/utf8.c',
  'tree/draft.c',
  'tree/entry.c',
  'tree/pack.c',
  'tree/unpack.c',
)

proto_proxy_sources = files('messages/channel.c', 'scope/destination.c', 'messages/report.c', 'base/utf8.c')
proto_secret_proxy_sources = files('base/base64.c', 'messages/variables.c')

proto_image_sources = files(
  'base/base64.c',
  'base/error.c',
  'base/text_encoding.c',
  'base/text_file.c',
  'base/text_nearest.c',
  'base/utf8.c',
  'json/field.c',
  'json/parse.c',
  'json/string.c',
  'json/token.c',
  'json/write.c',
  'scope/scope.c',
  'wire/digest.c',
)

proto_sources = proto_plan_sources + files(
  'audit/record.c',
  'audit/seal.c',
  'audit/segment.c',
  'base/base64.c',
  'scope/destination.c',
  'wire/digest.c',
  'json/field.c',
  'json/parse.c',
  'json/string.c',
  'json/token.c',
  'json/write.c',
  'wire/envelope.c',
  'wire/keys.c',
  'wire/keys_pem.c',
  'wire/limit_json.c',
  'base/locations.c',
  'wire/path_rules.c',
  'wire/request.c',
  'wire/request_action.c',
  'wire/request_scope.c',
  'wire/request_secrets.c',
  'wire/request_task.c',
  'wire/scope_field.c',
  'base/text_encoding.c',
  'base/text_file.c',
  'base/text_nearest.c',
  'base/text_units.c',
  'base/timestamp.c',
)

# Without its libraries, so that each program can choose how to link them.
proto_libraries = [json_c, nettle, sodium]
proto_headers = []
foreach library : proto_libraries
  proto_headers += library.partial_dependency(compile_args: true)
endforeach
proto_code = static_library('proto', proto_sources, include_directories: top, dependencies: proto_headers)
proto = declare_dependency(link_with: proto_code, include_directories: top, dependencies: proto_libraries)
