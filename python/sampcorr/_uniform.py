"""Uniform output from a biased source, and estimates of its min-entropy."""

import io
import operator
import os
import stat
from collections.abc import Callable, Iterator
from typing import IO, Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampcorr import _native
from sampcorr._arguments import to_contiguous, to_unsigned, to_vector
from sampcorr._record import RecordWithText

Noise: TypeAlias = bytes | bytearray | memoryview | str | ArrayLike | IO[Any]
Input: TypeAlias = Literal["bits", "bytes", "text", "digits", "s16le", "u16le", "wav"]
OutputFormat: TypeAlias = Literal["bytes", "hex", "bip39"]
IntegerRange: TypeAlias = tuple[int, int] | range

_READ_SIZE = 1 << 22
_SAMPLE_DTYPES = {"text": "<i8", "s16le": "<i2", "u16le": "<u2"}


class Options(TypedDict, total=False):
    channel: int | None
    count: int | None
    method: Literal["auto", "von-neumann", "toeplitz"]
    order: int | None
    alphabet: IntegerRange | None
    min_entropy: float | Literal["auto"] | None
    seed_file: str | os.PathLike[str] | bytes | None
    security: int | None
    block: int | None


class Extraction(NamedTuple):
    """The output of `uniform` and its report, whose JSON keys are attributes."""

    values: Any
    report: RecordWithText


@overload
def uniform(
    data: Noise,
    input: Input,
    *,
    range: None = None,
    output_format: Literal["bytes"] = "bytes",
    **options: Unpack[Options],
) -> bytes: ...
@overload
def uniform(
    data: Noise, input: Input, *, output_format: Literal["hex", "bip39"], **options: Unpack[Options]
) -> str: ...
@overload
def uniform(
    data: Noise, input: Input, *, range: IntegerRange, **options: Unpack[Options]
) -> NDArray[Any]: ...
def uniform(
    data: Noise,
    input: Input,
    *,
    range: IntegerRange | None = None,
    output_format: OutputFormat = "bytes",
    **options: Unpack[Options],
) -> Any:
    """Turns biased noise or dice rolls into uniform bytes or numbers, with no other randomness.

    The output is uniform if the source follows the Markov model that is fitted to it. `extract`
    takes the same arguments, and also returns the report on that model.

    Args:
        data: Bytes, text, an array or a list of integers, or an open file. Bytes and files may
            be in NPY or WAV format. Except as `text`, an array of `uint8` counts as bytes.
        input: `bits` are packed, the most significant first. `bytes` hold one symbol each. `text`
            is integers, as decimal text or in an array. `digits` is text with one roll or coin
            flip in each character. `s16le` and `u16le` are 16-bit samples, and `wav` is audio.
        channel: The channel of a WAV file that has several, from 1.
        output_format: `hex` or `bip39` returns a string. A phrase has 24 words, or 12 if `count`
            is 16.
        range: Return an array of integers in place of bytes: `(1, 6)` or `range(1, 7)`.
        count: Fold all extracted bits into exactly this many values. Required for a device.
        method: `auto`, `von-neumann` or `toeplitz`.
        order: The Markov order of the source. By default it is estimated.
        alphabet: The valid samples, in the form of `range`. Any other value is an error.
        min_entropy: For `toeplitz`, a lower bound on the min-entropy, in bits per sample, or
            `"auto"` for the estimate of `entropy`.
        seed_file: For `toeplitz`, uniform bytes independent of the source, or the path to them.
        security: For `toeplitz`, each block is within 2**-security of uniform. Default: 64.
        block: For `toeplitz`, the number of samples in a hash block.

    Raises:
        Refused: The source fails a health check or is too short.
        ValueError: An option or a sample is invalid, or the file format is unsupported.
    """
    return extract(data, input, range=range, output_format=output_format, **options).values


def extract(
    data: Noise,
    input: Input,
    *,
    range: IntegerRange | None = None,
    output_format: OutputFormat = "bytes",
    **options: Unpack[Options],
) -> Extraction:
    """Like `uniform`, but also returns the report on the source's bias, memory and entropy."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    bounds = _parse_range("range", range, 64)
    settings = {"method": "auto", "min_entropy": None, **options, "input": input, "range": bounds}
    settings["output_format"] = output_format
    settings["estimates_min_entropy"] = settings["min_entropy"] == "auto"
    if settings["estimates_min_entropy"]:
        settings["min_entropy"] = None
    settings["alphabet"] = _parse_range("alphabet", options.get("alphabet"), 63)
    for name, bits in (
        ("count", 64),
        ("order", 32),
        ("security", 32),
        ("block", 32),
        ("channel", 32),
    ):
        value: Any = options.get(name)
        settings[name] = None if value is None else to_unsigned(name, value, bits=bits)
    settings["source_kind"] = _detect_source_kind(data)
    is_bounded = settings["count"] is not None or output_format.lower() == "bip39"
    if not is_bounded and settings["source_kind"] == "device":
        raise ValueError("the data is a device, which may never end; set the size with count=")

    extraction = _native.Extraction(settings, _create_seed_reader(options.get("seed_file"), data))
    for chunk, is_text in _iter_chunks(data, input):
        if extraction.push(chunk, is_text):
            break
    output: Any
    output, *report = extraction.finish()
    if output_format.lower() != "bytes":
        output = output.decode().rstrip()
    if bounds is None:
        return Extraction(output, RecordWithText(*report))
    numbers = np.frombuffer(output, np.int64 if bounds[1] < 1 << 63 else np.uint64)
    return Extraction(numbers.copy(), RecordWithText(*report))


def entropy(data: Noise, input: Input, *, channel: int | None = None) -> RecordWithText:
    """Estimates the min-entropy of a source with the ten non-IID estimators of NIST SP 800-90B.

    The result is not a certification, and does not show that the source is unpredictable.

    Args:
        data: The samples, as for `uniform`. A device is read for one block.
        input: Their format, as for `uniform`.
        channel: The channel of a WAV file that has several, from 1.

    Returns:
        The report, whose JSON keys are attributes. `min_entropy` is in bits per sample, and
        `estimators` holds the result of each estimator.

    Raises:
        ValueError: The data is empty or is not in the format `input`.
    """
    channel = None if channel is None else to_unsigned("channel", channel, bits=32)
    estimation = _native.Estimation(input, channel, _detect_source_kind(data))
    for chunk, is_text in _iter_chunks(data, input):
        if estimation.push(chunk, is_text):
            break
    return RecordWithText(*estimation.finish())


def _parse_range(name: str, value: IntegerRange | None, bits: int) -> tuple[int, int] | None:
    if value is None:
        return None
    if isinstance(value, range) and value.step == 1:
        value = value.start, value.stop - 1
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} is a pair of inclusive bounds, such as (1, 6), and not {value!r}")
    start, end = map(operator.index, value)
    if not all(-(1 << 63) <= bound < 1 << bits for bound in (start, end)):
        raise ValueError(f"{name} must fit in 64 bits")
    return start, end


def _detect_source_kind(data: Any) -> Literal["finite", "pipe", "device"]:
    if not hasattr(data, "read"):
        return "finite"
    try:
        mode = os.fstat(data.fileno()).st_mode
    except (AttributeError, OSError):
        return "finite" if hasattr(data, "seekable") and data.seekable() else "pipe"
    if stat.S_ISREG(mode) or data.isatty():
        return "finite"
    return "device" if stat.S_ISCHR(mode) else "pipe"


def _create_seed_reader(seed: Any, data: Any) -> Callable[[int], bytes] | None:
    if seed is None:
        return None
    if seed is data:
        raise ValueError("the seed must be independent of the source")

    def read(max_bytes: int) -> bytes:
        is_path = isinstance(seed, str | os.PathLike)
        with open(seed, "rb") if is_path else io.BytesIO(seed) as file:
            return file.read(max_bytes)

    return read


def _iter_chunks(data: Any, input: Input) -> Iterator[tuple[NDArray[np.uint8], bool]]:
    """Yields `data` as chunks of bytes, each with whether it is decimal text."""
    is_text = input.lower() == "text"
    if is_text and hasattr(data, "seekable") and data.seekable():
        yield from _iter_chunks(data.read(), input)
    elif hasattr(data, "read"):
        # A stream of text is split after a line break, so that numbers and comments stay intact.
        read = data.read if is_text else getattr(data, "read1", data.read)
        while chunk := read(_READ_SIZE):
            yield from _iter_chunks(chunk + data.readline() if is_text else chunk, input)
    elif isinstance(data, str):
        if not is_text and input.lower() != "digits":
            raise TypeError(
                f"a string is for input='text' or 'digits'; for {input}, pass bytes or an open file"
            )
        yield np.frombuffer(data.encode(), np.uint8), is_text
    elif isinstance(data, bytes | bytearray):
        yield np.frombuffer(data, np.uint8), is_text
    else:
        yield _encode_samples(to_vector("data", data, "biu", "integers"), input.lower()), False


def _encode_samples(numbers: NDArray[Any], input: str) -> NDArray[np.uint8]:
    if input == "bits" and numbers.dtype == np.bool_:
        raise TypeError("input='bits' takes packed bits; for one bit per item, use input='bytes'")
    if input != "text" and numbers.dtype == np.uint8:
        return to_contiguous(numbers, numbers.dtype)
    if input in ("digits", "wav"):
        raise TypeError(f"input={input!r} takes bytes or an open file; for integers, use 'text'")
    dtype = np.dtype(_SAMPLE_DTYPES.get(input, "u1"))
    if numbers.size and not np.can_cast(numbers.dtype, dtype):
        limits = np.iinfo(dtype)
        if int(numbers.min()) < limits.min or int(numbers.max()) > limits.max:
            raise ValueError(f"input={input!r} takes numbers from {limits.min} to {limits.max}")
    return to_contiguous(numbers, dtype).view(np.uint8)
