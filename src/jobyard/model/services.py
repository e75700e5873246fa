"""What client and server both ask of a service."""

SERVICE_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"  # it must do as part of a variable's name
MOST_INSTANCES = 1000
