# Pure functions, which the unit tests and fuzzers link too.
proxy_parse_sources = files(
  'parse/address_class.c',
  'parse/http_body.c',
  'parse/http_head.c',
  'parse/http_text.c',
  'parse/socks.c',
  'parse/tls.c',
)

proxy_sources = proxy_parse_sources + files(
  'buffer.c',
  'confine/landlock.c',
  'confine/process.c',
  'confine/report.c',
  'confine/seccomp.c',
  'connection.c',
  'dial.c',
  'exchange.c',
  'main.c',
  'opening.c',
  'refusal.c',
  'route.c',
  'serve.c',
  'stats.c',
  'tunnel.c',
)
