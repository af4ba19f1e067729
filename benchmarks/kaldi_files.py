"""Just enough of Kaldi's binary format to hand it our frames and models, and to read its features."""

import struct

import numpy as np

BINARY = b"\0B"


def integer(value):
    return struct.pack("<bi", 4, value)


def array(values, dtype=np.float32):
    """A vector or a matrix."""
    kind = {np.float32: "F", np.float64: "D"}[dtype] + " VM"[values.ndim]
    return f"{kind} ".encode() + b"".join(map(integer, values.shape)) + values.astype(dtype).tobytes()


def write_matrices(path, matrices):
    with path.open("wb") as file:
        for number, matrix in enumerate(matrices):
            file.write(f"{number:06} ".encode() + BINARY + array(matrix))


def read_matrices(path):
    data, at = path.read_bytes(), 0
    while at < len(data):
        at = data.index(BINARY + b"FM ", at) + 5
        rows, columns = struct.unpack_from("<xixi", data, at)
        yield np.frombuffer(data, np.float32, rows * columns, at + 10).reshape(rows, columns)
        at += 10 + 4 * rows * columns


def write_gmm(path, gmm):
    parts = {"WEIGHTS": gmm.weights, "MEANS_INVVARS": gmm.means / gmm.variances, "INV_VARS": 1 / gmm.variances}
    body = b"".join(f"<{name}> ".encode() + array(values) for name, values in parts.items())
    path.write_bytes(BINARY + b"<DiagGMM> " + body + b"</DiagGMM> ")


def write_extractor(path, gmm, loadings, offset):
    """`loadings` is (components, dim, rank). Kaldi's mean is `offset` times their first column."""
    dim = gmm.means.shape[1]
    with path.open("wb") as file:
        file.write(BINARY + b"<IvectorExtractor> <w> " + array(np.empty((0, 0)), np.float64))
        file.write(b"<w_vec> " + array(gmm.weights, np.float64) + b"<M> " + integer(len(loadings)))
        file.writelines(array(block, np.float64) for block in loadings)
        file.write(b"<SigmaInv> ")
        file.writelines(
            b"DP " + integer(dim) + np.diag(1 / row)[np.tril_indices(dim)].tobytes() for row in gmm.variances
        )
        file.write(b"<IvectorOffset> " + struct.pack("<bd", 8, offset) + b"</IvectorExtractor> ")
