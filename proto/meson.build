# The half that the launcher links: no JSON, no cryptography.
proto_plan_sources = files(
  'cgroup.c',
  'channel.c',
  'control.c',
  'id_claim.c',
  'kernel_file.c',
  'limit.c',
  'mountinfo.c',
  'plan.c',
  'report.c',
  'utf8.c',
)

proto_proxy_sources = files('channel.c', 'destination.c', 'report.c', 'utf8.c')

proto_sources = proto_plan_sources + files(
  'audit_record.c',
  'audit_seal.c',
  'audit_segment.c',
  'base64.c',
  'destination.c',
  'digest.c',
  'document_field.c',
  'document_parse.c',
  'document_string.c',
  'document_token.c',
  'document_write.c',
  'envelope.c',
  'fault.c',
  'keys.c',
  'keys_pem.c',
  'limit_json.c',
  'locations.c',
  'request.c',
  'request_scope.c',
  'request_task.c',
  'scope_field.c',
  'text_file.c',
  'text_nearest.c',
  'text_units.c',
  'timestamp.c',
)

# Without its libraries, so that each program can choose how to link them.
proto_libraries = [json_c, nettle, sodium]
proto_headers = []
foreach library : proto_libraries
  proto_headers += library.partial_dependency(compile_args: true)
endforeach
proto_code = static_library('proto', proto_sources, include_directories: top, dependencies: proto_headers)
proto = declare_dependency(link_with: proto_code, include_directories: top, dependencies: proto_libraries)
