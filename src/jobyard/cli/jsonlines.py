"""What `--json` prints."""

from collections.abc import Iterable

import msgspec

from jobyard.cli import streams
from jobyard.model.codec import Text


def _encode_text(text: Text) -> str | msgspec.Raw:
    if text.isprintable():
        return str(text)
    import json  # slower, but it escapes the surrogates that stand for undecodable bytes

    return msgspec.Raw(json.dumps(text))


_encoder = msgspec.json.Encoder(enc_hook=_encode_text)


def show_json(objects: Iterable[object]) -> None:
    for batch in streams.batches(objects):
        streams.write(_encoder.encode_lines(batch))
