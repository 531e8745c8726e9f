# A folder includes only folders that are listed above it.
#   wire/     what gateways and hosts say to each other, and what they read of a client's call
#   net/      NATS, reliable channels over it, claims in JetStream, and lines on a Unix socket
#   host/     the agent beside a daemon
#   gateway/  the socket that clients use, and placement
fleet_decoder_sources = files('wire/call.c', 'wire/claim_record.c', 'wire/presence.c')
fleet_decoder_sources += files('gateway/answer.c', 'gateway/merge.c', 'host/copy_check.c')
fleet_channel_sources = files('wire/frame.c', 'net/channel.c', '../daemon/core/connection/framer.c')

fleet_sources = fleet_decoder_sources + fleet_channel_sources + files(
  'gateway/client.c',
  'gateway/copy.c',
  'gateway/gateway.c',
  'gateway/hosts.c',
  'gateway/job.c',
  'gateway/listener.c',
  'gateway/locate.c',
  'gateway/methods.c',
  'gateway/placement.c',
  'gateway/queue.c',
  'gateway/remote.c',
  'gateway/route.c',
  'gateway/status.c',
  'gateway/survey.c',
  'host/host.c',
  'host/intake.c',
  'host/relay.c',
  'host/room.c',
  'host/watch.c',
  'main.c',
  'net/bucket.c',
  'net/bus.c',
  'net/claim.c',
  'net/connect.c',
  'net/lines.c',
)
