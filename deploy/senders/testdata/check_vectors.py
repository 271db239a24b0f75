"""Checks the vectors in source/envelope/testdata by docs/reference/record-envelope.md.

It uses none of chunkline's Go code.
It takes that directory, prints how many vectors it checked, and fails at the first that does not hold.
"""

import base64
import hashlib
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NotRequired, TypedDict

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

Headers = dict[str, str]

SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
CHECKSUMS = {"chunk.crc64": slice(0, 8), "file.crc64": slice(8, 16), "file.sha256": slice(16, 48)}
ZSTD_MAGIC = bytes.fromhex("28b52ffd")


class Record(TypedDict):
    headers: Headers
    value: str


class Vector(Record):
    why: str
    error: NotRequired[str]
    message: NotRequired[str]
    info: NotRequired[str]
    dataKey: NotRequired[str]
    associatedData: NotRequired[str]
    plaintext: NotRequired[str]
    plain: NotRequired[Record]


class Vectors(TypedDict):
    privateKey: str
    keyId: str
    valid: list[Vector]
    invalid: list[Vector]


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def fields(*values: str | bytes) -> bytes:
    encoded = [v.encode() if isinstance(v, str) else v for v in values]
    return b"".join(len(v).to_bytes(4, "big") + v for v in encoded)


def canonical(headers: Headers, omit: Callable[[str], bool]) -> bytes:
    names = [n for n in headers if re.match(r"chunkline$|(file|chunk|base|encrypt|sign)\.", n) and not omit(n)]
    return b"".join(fields(name, headers[name]) for name in sorted(names, key=str.encode))


def unhex(text: str) -> bytes:
    require(text == text.lower(), "hex is not in lower case")
    return bytes.fromhex(text)


def key_id(public: bytes) -> str:
    return hashlib.sha256(public).hexdigest()[:32]


def verify(v: Vector) -> bytes:
    """Returns the signed message."""
    headers, digest = v["headers"], hashlib.sha256(unhex(v["value"])).digest()
    message = fields("chunkline signature 1") + canonical(headers, lambda n: n == "sign.signature") + fields(digest)
    Ed25519PublicKey.from_public_bytes(unhex(headers["sign.key"])).verify(unhex(headers["sign.signature"]), message)
    return message


def sealed_id(secret: bytes) -> str:
    return "sealed-" + base64.b32encode(hashlib.sha256(b"chunkline id 1" + secret).digest()).decode()[:26]


def base_secret(headers: Headers, data_key: bytes) -> Headers:
    """Checks the record's own secret, and returns the header for its base's, if it has one."""
    if not re.fullmatch("sealed-[A-Z2-7]{26}", headers["file.id"]):
        return {}
    sealed = unhex(headers["encrypt.secrets"])
    secrets = AESGCM(data_key).decrypt(sealed[:12], sealed[12:], b"chunkline secrets 1")
    require(len(secrets) in (16, 32) and sealed_id(secrets[:16]) == headers["file.id"], "another id's secret")
    return {"base.secret": secrets[16:].hex()} if secrets[16:] else {}


def decrypt(v: Vector, key: X25519PrivateKey) -> tuple[list[bytes], Headers, bytes]:
    """Returns the steps on the way, the plain record's headers, and the payload, which may be compressed."""
    headers = v["headers"]
    require(not headers.keys() & {*CHECKSUMS, "file.cancel", "base.secret"}, "a header is not allowed")
    require(headers["encrypt.codec"] in (["none"] if "base.id" in headers else ["none", "zstd"]), "a wrong codec")
    wrapped = dict(entry.split(":") for entry in headers["encrypt.keys"].split(","))
    info = fields("chunkline key 1", headers["file.path"], headers["file.created"], headers["file.id"])
    data_key = SUITE.decrypt(unhex(wrapped[key_id(key.public_key().public_bytes_raw())]), key, info=info)
    associated = fields("chunkline encryption 1") + canonical(headers, lambda n: n.startswith("sign."))
    plaintext = AESGCM(data_key).decrypt(unhex(headers["encrypt.nonce"]), unhex(v["value"]), associated)

    length = plaintext[-1] if plaintext else 0
    require(length in (8, 16, 48) and length < len(plaintext), "the plaintext does not end with checksums")
    payload, sums = plaintext[: -1 - length], plaintext[-1 - length : -1]
    plain = {n: text for n, text in headers.items() if not n.startswith(("encrypt.", "sign."))}
    plain |= {name: sums[span].hex() for name, span in CHECKSUMS.items() if sums[span]}
    plain |= base_secret(headers, data_key)
    plain["chunkline"] = "2" if "base.id" in headers else "1"
    return [info, data_key, associated, plaintext], plain, payload


def refuses(check: Callable[[Vector], object], v: Vector) -> bool:
    try:
        check(v)
    except (InvalidSignature, InvalidTag, KeyError, ValueError):
        return True
    return False


def check_signatures(vectors: Vectors) -> None:
    key = Ed25519PrivateKey.from_private_bytes(unhex(vectors["privateKey"]))
    require(key_id(key.public_key().public_bytes_raw()) == vectors["keyId"], "the signing key's id differs")
    for v in vectors["valid"]:
        message = verify(v)
        require(message.hex() == v["message"] and key.sign(message).hex() == v["headers"]["sign.signature"], v["why"])
    for v in vectors["invalid"]:
        require(refuses(verify, v), v["why"])


def check_encryption(vectors: Vectors) -> None:
    """Python has no zstd before 3.14, so it leaves inflating to the Go tests."""
    key = X25519PrivateKey.from_private_bytes(unhex(vectors["privateKey"]))
    for v in vectors["valid"]:
        steps, headers, payload = decrypt(v, key)
        require([s.hex() for s in steps] == [v["info"], v["dataKey"], v["associatedData"], v["plaintext"]], v["why"])
        require(headers == v["plain"]["headers"], v["why"])
        compressed = v["headers"]["encrypt.codec"] == "zstd"
        require(payload.startswith(ZSTD_MAGIC) if compressed else payload.hex() == v["plain"]["value"], v["why"])
    for v in vectors["invalid"]:
        require(refuses(lambda v: decrypt(v, key), v) == (v["error"] != "inflates"), v["why"])


if __name__ == "__main__":
    for name, check in ("signatures", check_signatures), ("encryption", check_encryption), ("sealed", check_encryption):
        loaded: Vectors = json.loads(Path(sys.argv[1], f"{name}.json").read_bytes())
        check(loaded)
        print(name, len(loaded["valid"]), len(loaded["invalid"]))
