"""What crosses a socket: messages, framing and credentials."""
