"""Signs the records of chunkline_sender.Sender, for a pipeline whose workers have a trust file."""

import hashlib
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

CONTEXT = b"chunkline signature 1"


class Signer:
    """Serves many threads."""

    def __init__(self, key: Ed25519PrivateKey, audience: str = "") -> None:
        if len(audience.encode()) > 255 or any(c < " " or "\x7f" <= c <= "\x9f" for c in audience):
            raise ValueError(f"the audience is over 255 bytes or has a control character: {audience!r}")
        self._key = key
        self.key_id = hashlib.sha256(key.public_key().public_bytes_raw()).hexdigest()[:32]  # as events name the key
        self._headers = {"sign.key": key.public_key().public_bytes_raw().hex()}
        if audience:
            self._headers["sign.audience"] = audience

    @classmethod
    def read(cls, key_file: str | Path, audience: str = "") -> Self:
        """Reads the .key file that `chunkline keygen sign` writes."""
        problem = f"{key_file} does not hold an Ed25519 private key in PEM without a passphrase"
        try:
            key = load_pem_private_key(Path(key_file).read_bytes(), password=None)
        except (TypeError, ValueError) as failure:
            raise ValueError(problem) from failure
        if not isinstance(key, Ed25519PrivateKey):
            raise ValueError(problem)
        return cls(key, audience)

    def __call__(self, headers: dict[str, str], value: bytes) -> dict[str, str]:
        """Returns a record's headers, which must all be of the format, with those of its signature."""
        headers = headers | self._headers
        pairs = sorted((name.encode(), text.encode()) for name, text in headers.items())
        fields = [CONTEXT, *(field for pair in pairs for field in pair), hashlib.sha256(value).digest()]
        message = b"".join(len(field).to_bytes(4, "big") + field for field in fields)
        return headers | {"sign.signature": self._key.sign(message).hex()}
