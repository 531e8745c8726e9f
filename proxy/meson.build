# Pure functions, which the unit tests and fuzzers link too.
proxy_http_sources = files('parse/http_body.c', 'parse/http_head.c', 'parse/http_text.c') # `serve` has these too
proxy_parse_sources = proxy_http_sources + files(
  'parse/address_class.c',
  'parse/dns.c',
  'parse/packet.c',
  'parse/socks.c',
  'parse/tls.c',
)

proxy_swap_sources = files('swap/echo.c', 'swap/fields.c', 'swap/frames.c', 'swap/sighting.c', 'swap/talk.c')

proxy_sources = proxy_parse_sources + files(
  'buffer.c',
  'confine/landlock.c',
  'confine/process.c',
  'confine/report.c',
  'confine/seccomp.c',
  'connection.c',
  'dial.c',
  'exchange.c',
  'flow.c',
  'lookup.c',
  'loopback.c',
  'names.c',
  'opening.c',
  'raw.c',
  'refusal.c',
  'relay.c',
  'route.c',
  'serve.c',
  'start.c',
  'stats.c',
  'tunnel.c',
  'upstream.c',
)

proxy_secret_sources = proxy_swap_sources + files(
  'secret/authority.c',
  'secret/inspection.c',
  'secret/main.c',
  'secret/side.c',
  'secret/trust.c',
  'secret/vault.c',
)
