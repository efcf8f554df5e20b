# Services extend one of each pair, chosen by whether DRIFTLINE_CONFIG is set.
services:
  demo:
    restart: unless-stopped
  demo-off:
    profiles: [demo]

  # The demo has no secrets, and so also runs on a Compose that is too old for `format`.
  pipeline:
    restart: unless-stopped
  pipeline-own:
    restart: unless-stopped
    env_file:
      - path: ../driftline.env
        required: false
        format: raw # needs Compose 2.30; any other reading drops what follows a $
    environment:
      PYTHONPATH: /opt/driftline/compose # see sitecustomize.py
