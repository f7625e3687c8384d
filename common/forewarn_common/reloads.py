"""Whether this process runs on the config that is in its files. Each of its services reports that."""

METRIC = "forewarn_config_up"
HELP = "0 if the last reload was refused, so that a restart would fail."


class LastReload:
    was_refused = False
