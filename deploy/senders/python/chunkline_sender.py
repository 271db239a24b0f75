"""Sends streams as files to a chunkline pipeline, in version 1 of its record format."""

import argparse
import hashlib
import os
import random
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from typing import Protocol

from awscrt.checksums import crc64nvme
from confluent_kafka import KafkaError, KafkaException, Producer

DEFAULT_CHUNK_SIZE = 960 << 10  # fits the default limits of clients and brokers, with the headers
USUAL_STRIPE = 16 << 20
MAX_STRIPES = 10_000
IN_FLIGHT = 32 << 20  # bytes of one file
NOT_TEXT = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"  # control characters, and what UTF-8 cannot encode

Headers = dict[str, str]
Acknowledgement = Future[KafkaError | None]


class Stream(Protocol):
    """A binary stream that blocks until it has bytes, and gives none at its end."""

    def read(self, size: int, /) -> bytes: ...


class Sender:
    """Serves many threads. Share it, since it is what keeps a path's generations in order."""

    def __init__(
        self,
        producer: Producer,
        topic: str,
        chunk_size: int = DEFAULT_CHUNK_SIZE,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        signer: Callable[[Headers, bytes], Headers] | None = None,
        source: str = "",
    ) -> None:
        """signer, such as a chunkline_signer.Signer, returns a record's headers with its signature.

        source is the sender's name, as the status and the events show it.
        """
        if re.search(NOT_TEXT, source) or len(source.encode()) > 255:
            raise ValueError(f"file.source: has a control character, or is over 255 bytes: {source!r}")
        if not 1 <= chunk_size <= 64 << 20:
            raise ValueError(f"the chunk size is not from 1 byte to 64 MiB: {chunk_size}")
        self._producer, self._topic, self._chunk_size, self._clock = producer, topic, chunk_size, clock
        self._signer = signer
        self._source = {"file.source": source} if source else {}
        self._topic_found = False
        self._latest: datetime | None = None
        self._lock = threading.Lock()

    def send(self, path: str, stream: Stream, size_hint: int = 0, meta: Mapping[str, str] | None = None) -> str:
        """Sends a binary stream, and returns its generation's id once Kafka has all chunks.

        On any failure the generation is cancelled, so that what is published at the path stays,
        unless Kafka already had every chunk.
        size_hint is the most bytes to expect, and is needed only above 155 GiB.
        meta goes with the file, to its object and its events.
        """
        _check_path(path)
        details = self._source | _meta_headers(meta or {})
        partitions = self._count_partitions()
        stripe = max(1, round(USUAL_STRIPE / self._chunk_size), -(-size_hint // (MAX_STRIPES * self._chunk_size)))
        file_id, first = uuid.uuid4().hex, random.randrange(partitions)
        generation = {"chunkline": "1", "file.path": path, "file.created": self._next_created(), "file.id": file_id}
        unacknowledged: deque[Acknowledgement] = deque()
        begun = False
        try:
            for index, (chunk, headers) in enumerate(self._chunks(stream, stripe)):
                partition = (first + index // stripe) % partitions
                headers = generation | details | headers
                unacknowledged.append(self._produce(partition, f"{file_id}/{index}", chunk, headers))
                begun = True
                if len(unacknowledged) * self._chunk_size > IN_FLIGHT:
                    self._await(unacknowledged.popleft())
            for acknowledgement in unacknowledged:
                self._await(acknowledgement)
        except BaseException as failure:
            # To announce a generation that has not begun would discard an earlier one still on its way.
            if begun:
                try:
                    headers = generation | {"file.cancel": repr(failure)[:512]}
                    self._await(self._produce(first, f"{file_id}/cancel", b"", headers), timeout=30)
                except (KafkaException, TimeoutError) as second:
                    failure.add_note(f"the cancellation was not acknowledged: {second}")
            raise
        return file_id

    def _count_partitions(self) -> int:
        """Lists all topics until it has seen this one, since asking for a missing topic by name may create it."""
        topics = self._producer.list_topics(self._topic if self._topic_found else None, timeout=60).topics
        if self._topic not in topics:
            reason = f"the topic {self._topic!r} does not exist, or this client may not describe it"
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, reason))
        if error := topics[self._topic].error:
            raise KafkaException(error)
        self._topic_found = True
        return len(topics[self._topic].partitions)

    def _chunks(self, stream: Stream, stripe: int) -> Iterator[tuple[bytes, Headers]]:
        size, crc, sha256, chunk = 0, 0, hashlib.sha256(), self._read(stream)
        for index in range(stripe * MAX_STRIPES):
            # Only reading on tells whether a full chunk is the last.
            following = self._read(stream) if len(chunk) == self._chunk_size else b""
            size, crc = size + len(chunk), crc64nvme(chunk, crc)
            sha256.update(chunk)
            headers = {
                "file.chunk-size": str(self._chunk_size),
                "file.stripe": str(stripe),
                "chunk.index": str(index),
                "chunk.crc64": f"{crc64nvme(chunk):016x}",
            }
            if not following:
                whole = {"file.size": str(size), "file.crc64": f"{crc:016x}", "file.sha256": sha256.hexdigest()}
                yield chunk, headers | whole
                return
            yield chunk, headers
            chunk = following
        raise ValueError(f"the stream is longer than {size} bytes; give a larger size_hint")

    def _read(self, stream: Stream) -> bytes:
        chunk = bytearray()
        while len(chunk) < self._chunk_size and (piece := stream.read(self._chunk_size - len(chunk))) != b"":
            chunk += piece  # fails for text, and for the None of a stream that would block
        return bytes(chunk)

    def _next_created(self) -> str:
        """Rises when the clock steps back, except from a time so far ahead that the pipeline refused it."""
        with self._lock:
            now = self._clock()
            if self._latest and now <= self._latest <= now + timedelta(hours=1):
                now = self._latest + timedelta(microseconds=1)
            self._latest = now
        return now.isoformat()

    def _produce(self, partition: int, key: str, value: bytes, headers: Headers) -> Acknowledgement:
        if self._signer:
            headers = self._signer(headers, value)
        acknowledgement: Acknowledgement = Future()
        while True:
            try:
                self._producer.produce(
                    self._topic,
                    value,
                    key,
                    partition,
                    headers=list(headers.items()),
                    on_delivery=lambda error, _: acknowledgement.set_result(error),
                )
                return acknowledgement
            except BufferError:
                self._producer.poll(0.1)

    def _await(self, acknowledgement: Acknowledgement, timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while not acknowledgement.done():
            if time.monotonic() > deadline:
                raise TimeoutError("Kafka does not answer")
            self._producer.poll(0.1)
        if acknowledgement.result():
            raise KafkaException(acknowledgement.result())


def _meta_headers(meta: Mapping[str, str]) -> Headers:
    for name in meta:
        if not re.fullmatch(r"[a-z0-9-]+", name):
            raise ValueError(f"file.meta: the name {name!r} is not made of a-z, 0-9 and -")
    if (size := sum(len((name + value).encode()) for name, value in meta.items())) > 1024:
        raise ValueError(f"file.meta: names and values take {size} bytes; the limit is 1,024")
    return {f"file.meta.{name}": value for name, value in meta.items()}


def _check_path(path: str) -> None:
    """Refuses what a worker would make a dead letter of."""
    segments = path.split("/")
    if re.search(NOT_TEXT, path):
        raise ValueError(f"file.path: has a control character or is not valid Unicode: {path!r}")
    if len(path.encode()) > 1024 or segments[0] == ".chunkline":
        raise ValueError(f"file.path: is over 1,024 bytes or under .chunkline: {path!r}")
    if any(s in ("", ".", "..") or len(s.encode()) > 255 for s in segments):
        raise ValueError(f"file.path: has a segment that is empty, . or .., or over 255 bytes: {path!r}")
    # Windows and some stores take a backslash for a slash, and Windows disregards spaces and a :stream.
    slashed = path.replace("\\", "/")
    names = (s.partition(":")[0].strip(" ") for s in slashed.split("/"))
    if slashed.startswith(("/", ".chunkline/")) or any(name in (".", "..") for name in names):
        raise ValueError(f"file.path: would lead to another folder on Windows or in a store: {path!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Sends one file, and prints its generation's id.")
    for name in "brokers", "topic", "path", "file":
        parser.add_argument(name)
    args = parser.parse_args()
    settings = {"bootstrap.servers": args.brokers, "enable.idempotence": True, "allow.auto.create.topics": False}
    sender = Sender(Producer(settings), args.topic)
    with open(args.file, "rb") as content:
        print(sender.send(args.path, content, os.path.getsize(args.file)))
