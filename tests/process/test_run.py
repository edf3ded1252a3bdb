import numpy as np
import pytest

RANDOM = np.random.default_rng(1)
EITHER_SIDE = pytest.mark.parametrize("where", ["", "--local"])


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(x, weight, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.5) * weight + bias


def gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


CASES = [
    ("matmul", [normal(3, 17, 9), normal(9, 21)], np.matmul),
    ("matmul", [normal(2, 1, 4, 6), np.asfortranarray(normal(3, 6, 5))], np.matmul),
    ("matmul", [normal(33), normal(5, 33).T], np.matmul),
    ("matmul", [normal(3, 0), normal(0, 2)], np.matmul),
    ("add", [normal(5, 1, 7), normal(3, 1)], np.add),
    ("mul", [normal(9, 4), normal()], np.multiply),
    ("neg", [normal(0, 3)], np.negative),
    ("relu", [normal(67)], lambda x: np.maximum(x, 0)),
    ("gelu_tanh", [normal(300) * 5], gelu_tanh),
    ("sum", [normal(30, 40)], np.sum),
    ("sum axes=0,-1 keepdim=true", [normal(4, 5, 6)], lambda x: x.sum((0, 2), keepdims=True)),
    ("softmax", [normal(4, 2100) * 30], softmax),
    ("layer_norm eps=0.5", [normal(6, 50) + 100, normal(50), normal(50)], layer_norm),
    ("copy", [normal(40, 50).T], np.copy),
]


@EITHER_SIDE
@pytest.mark.parametrize(("op", "inputs", "expected"), CASES, ids=[case[0] for case in CASES])
def test_results_match_numpy(serving, where, op, inputs, expected):
    result, name = serving.compute(op, *inputs, flags=where)
    exact = expected(*(x.astype(np.float64) for x in inputs))
    assert name != "reference"
    assert (result.dtype, result.shape) == (np.float32, exact.shape)
    np.testing.assert_allclose(result, exact, rtol=1e-5, atol=1e-5)


def test_casts_round_to_nearest_even(serving):
    every_f16 = np.arange(65536, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(serving.compute("cast to=f32", every_f16)[0], every_f16)
    x = RANDOM.integers(0, 2**32, 100_000, dtype=np.uint32).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(serving.compute("cast to=f16", x)[0], x.astype(np.float16))
    ties = np.array([0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0x7F800001], np.uint32)
    bf16, _ = serving.compute("cast to=bf16", ties.view(np.float32))
    assert bf16.view(np.uint16).tolist() == [0x3F80, 0x3F82, 0x3F81, 0x7F80, 0x7FC0]
    assert serving.compute("cast to=f32", bf16)[0][0] == 1


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", ">f2", ">i8", "<i2", ">u4", "|u1", "|b1"])
def test_npy_files_as_numpy_writes_them(serving, tmp_path, version, order, dtype):
    x = np.asarray(np.arange(24).reshape(2, 3, 4) % 7, dtype=dtype, order=order)
    with open(tmp_path / "a=b.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    serving.cli("run copy", tmp_path / "a=b.npy", "-o", tmp_path / "y.npy")
    y = np.load(tmp_path / "y.npy")
    assert y.dtype == x.dtype.newbyteorder("<")
    np.testing.assert_array_equal(y, x)


def test_truncated_npy_is_refused_at_every_length_and_the_output_is_kept(serving, tmp_path):
    source, output = tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(source, normal(3, 4))
    whole = source.read_bytes()
    output.write_text("precious")
    for length in (0, 5, 9, 40, 127, 128, len(whole) - 1):
        source.write_bytes(whole[:length])
        assert (
            f"{source}: the file is truncated"
            in serving.cli("run neg", source, "-o", output, status=2).stderr
        )
    assert output.read_text() == "precious"


def header_only(file, shape):
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: np.save(file, np.zeros(2, complex)), "'<c16' is not supported"),
        (lambda file: np.save(file, np.array([{}], object)), "'|O' is not supported"),
        (lambda file: np.save(file, np.zeros(2, [("a", "f4")])), "structured"),
        (lambda file: np.savez(file, a=np.zeros(2)), ".npz"),
        (lambda file: np.save(file, np.zeros([1] * 9, "f4")), "limit of 8"),
        (lambda file: file.write(b"1.0,2.0,3.0\n"), "not a .npy"),
        (lambda file: header_only(file, (2**62, 4)), "overflows"),
        (lambda file: header_only(file, (2**40,)), "truncated"),
    ],
)
def test_other_files_are_refused_with_the_cause(serving, tmp_path, write, cause):
    with open(tmp_path / "x.npy", "wb") as file:
        write(file)
    assert (
        cause in serving.cli("run neg", tmp_path / "x.npy", "-o", tmp_path / "y", status=2).stderr
    )


@EITHER_SIDE
def test_kernel_flag_runs_that_kernel_or_says_why_not(serving, where):
    a = normal(20, 20)
    assert (
        serving.compute("matmul", a, a, flags=f"{where} --kernel blis/gemm-t1")[1] == "blis/gemm-t1"
    )
    path = serving.directory / "input0.npy"
    command = ("run matmul", path, path, where, "-o", serving.directory / "y.npy", "--kernel")
    assert "m = 20 is below 129" in serving.cli(*command, "libxsmm/tall-t1", status=1).stderr
    assert "did you mean blis/gemm-t1?" in serving.cli(*command, "blis/gem-t1", status=2).stderr


@EITHER_SIDE
def test_dtype_without_a_kernel_exits_1(serving, tmp_path, where):
    np.save(tmp_path / "x.npy", np.zeros(3, np.int8))
    assert (
        "available:"
        in serving.cli("run neg", tmp_path / "x.npy", where, "-o", tmp_path / "y", status=1).stderr
    )
