"""Tests of `uniform` and `entropy`, with the command as the reference."""

import io
import pickle
import wave

import numpy as np
import pytest

import sampcorr

rng = np.random.default_rng(0)
BITS = np.packbits(rng.random(20_000_000) < 0.6)
ROLLS = rng.choice([1, 2, 2, 3, 4, 5, 6], 300)
TEXT = "# one die\n" + "\n".join(map(str, ROLLS))
SEED = rng.bytes(5000)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "von-neumann", "count": 1000},
        {"order": 2},
        {
            "method": "toeplitz",
            "min_entropy": 0.5,
            "seed_file": "seed",
            "security": 80,
            "block": 4096,
        },
    ],
)
def test_output_and_report_match_the_command(options, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BITS.tofile("in")
    (tmp_path / "seed").write_bytes(SEED)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = command.run_json("uniform", "in", "--input=bits", "-o", "out", *flags)
    output, report = pickle.loads(pickle.dumps(sampcorr.extract(BITS, "bits", **options)))
    assert output == (tmp_path / "out").read_bytes()
    assert report.to_dict() == expected and report.yield_ == expected["yield"]
    assert str(report).startswith(f"assuming that {report.assumption}, wrote {len(output):,} bytes")
    with open("in", "rb") as file:
        assert sampcorr.uniform(file, "bits", **options) == output


@pytest.mark.parametrize("bounds", [(1, 7776), (-3, 3), (0, 2**64 - 1)])
def test_every_input_type_matches_the_command(bounds, command, tmp_path):
    (tmp_path / "rolls").write_text(TEXT)
    expected = command("uniform", "rolls", "--input=text", "--range={}..{}".format(*bounds)).stdout
    for rolls in (TEXT, TEXT.encode(), io.StringIO(TEXT), ROLLS.tolist(), ROLLS.astype(">u2")):
        numbers = sampcorr.uniform(rolls, "text", range=bounds, alphabet=range(1, 7))
        assert numbers.tolist() == list(map(int, expected.split()))


def test_array_elements_are_read_by_value():
    outputs = {sampcorr.uniform(x, "bytes") for x in (ROLLS, bytes(ROLLS.tolist()), list(ROLLS))}
    assert len(outputs) == 1


def test_entropy_matches_the_command_and_bounds_a_hash(command, tmp_path):
    noise = BITS[:5000]
    noise.tofile(tmp_path / "in")
    report = sampcorr.entropy(noise, input="bits")
    assert report.to_dict() == command.run_json("entropy", "in", "--input=bits")
    assert report.min_entropy == min(estimator.samples for estimator in report.estimators)
    assert sampcorr.entropy(TEXT, "text") == sampcorr.entropy(ROLLS, "bytes")
    estimated, given = (
        sampcorr.uniform(noise, "bits", method="toeplitz", min_entropy=bound, seed_file=SEED)
        for bound in ("auto", report.min_entropy)
    )
    assert estimated == given
    with pytest.raises(ValueError, match='use input="digits"'):
        sampcorr.entropy("".join(map(str, ROLLS)), "text")


def test_digits_and_text_outputs():
    digits, key = "".join(map(str, ROLLS)), sampcorr.uniform(ROLLS, "text", count=16)
    assert (
        sampcorr.uniform(io.StringIO(digits), "digits", count=16, output_format="hex") == key.hex()
    )
    assert len(sampcorr.uniform(digits, "digits", output_format="bip39").split(" ")) == 24


def test_16_bit_samples_give_the_output_of_their_values():
    samples = np.random.default_rng(1).normal(0, 300, (5000, 2)).astype("<i2")
    right, audio = samples[:, 1].copy(), io.BytesIO()
    with wave.open(audio, "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    expected = sampcorr.uniform(right, "text")
    assert sampcorr.uniform(audio.getvalue(), "wav", channel=2) == expected
    for data in (right, right.tolist(), right.tobytes(), memoryview(right.tobytes())):
        assert sampcorr.uniform(data, "s16le") == expected
    with pytest.raises(ValueError, match='use input="s16le"'):
        sampcorr.uniform(right.tobytes(), "bytes")


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("options", [{"count": 32}, {"count": 20, "range": (1, 7776)}])
def test_count_depends_on_the_last_sample(options):
    changed = BITS.copy()
    changed[-1] ^= 1
    expected, report = sampcorr.extract(BITS, "bits", **options)
    assert report.symbols_in == 8 * len(BITS)
    assert list(sampcorr.uniform(changed, "bits", **options)) != list(expected)
    for stream in (io.BytesIO, Pipe):
        assert list(sampcorr.uniform(stream(BITS.tobytes()), "bits", **options)) == list(expected)


def test_device_supplies_one_full_block():
    with open("/dev/urandom", "rb") as device:
        key, report = sampcorr.extract(device, "bytes", count=32)
    assert (len(key), report.symbols_in) == (32, 2**20)


def test_npy_and_wav_files_give_the_output_of_their_samples(tmp_path):
    samples = BITS[:6001]
    np.save(tmp_path / "flat.npy", samples)
    with open(tmp_path / "matrix.npy", "wb") as file:
        np.lib.format.write_array(file, samples.view(np.int8).reshape(17, -1), version=(3, 0))
    with wave.open(str(tmp_path / "mono.wav"), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(samples)
    for path in tmp_path.iterdir():
        with open(path, "rb") as file:
            assert sampcorr.uniform(file, "bytes") == sampcorr.uniform(samples, "bytes")
    np.save(tmp_path / "wide.npy", samples.astype(np.int64))
    with pytest.raises(ValueError, match="elements of type int64"):
        sampcorr.uniform((tmp_path / "wide.npy").read_bytes(), "bytes")


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (bytes(100_000), {}, sampcorr.Refused, "in samples 1 to"),
        (ROLLS, {"count": 10**6}, sampcorr.Refused, "too short"),
        (b"", {}, ValueError, "no samples"),
        (ROLLS, {"alphabet": (1, 5)}, ValueError, "outside 1..5"),
        ([1, 256], {}, ValueError, "from 0 to 255"),
        ([0.5], {}, TypeError, "integers"),
        ("1 2", {}, TypeError, "a string is for"),
        ("1 x", {"input": "text"}, ValueError, '"x" is not'),
        (ROLLS, {"input": "dice"}, ValueError, "input must be"),
        (ROLLS, {"range": (6, 1)}, ValueError, "wrong order"),
        (ROLLS, {"range": 6}, TypeError, "a pair"),
        (ROLLS, {"min_entropy": 1}, ValueError, 'min_entropy= is for method="toeplitz"'),
        (
            ROLLS,
            {"method": "toeplitz", "min_entropy": 1, "seed_file": "missing"},
            OSError,
            "missing",
        ),
    ],
)
def test_invalid_arguments_and_sources_raise(data, options, error, message):
    with pytest.raises(error, match=message):
        sampcorr.uniform(data, **{"input": "bytes", **options})
