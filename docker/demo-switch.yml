# The demo's broker and generator extend one of these, chosen by whether DRIFTLINE_CONFIG is set.
services:
  demo:
    restart: unless-stopped
  demo-off:
    profiles: [demo]
