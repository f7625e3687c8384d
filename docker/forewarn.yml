# What the image runs with if it is given no command. Mount your own config in its place.
# A published port reaches only a server that listens beyond the container's loopback. With no `web_config` there,
# the pages and the job history are refused, and the metrics and alerts name no user.
exporter:
  listen: :10190
  user_labels: none
alerter:
  listen: :10191
