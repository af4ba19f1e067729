"""peer_as_norm.py TRIALS EMBEDDINGS COHORT TOP_N OUTPUT: blocked float32 products and a partition, with no checks."""

import sys
from pathlib import Path

import numpy as np

trials, embeddings, cohort, top_n, output = sys.argv[1:]
data, others, top_n = np.load(embeddings), np.load(cohort)["vectors"], int(top_n)
vectors, row_of = data["vectors"], {name: row for row, name in enumerate(data["ids"].tolist())}
for matrix in (vectors, others):
    matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
words = Path(trials).read_text().split()
a, b = (np.array([row_of[name] for name in words[side::2]]) for side in (0, 1))
mean, deviation, scores = np.empty(len(vectors)), np.empty(len(vectors)), np.empty(len(a))
for at in range(0, len(vectors), 1024):
    block = vectors[at : at + 1024] @ others.T
    block.partition(-top_n, axis=1)
    mean[at : at + 1024], deviation[at : at + 1024] = block[:, -top_n:].mean(1), block[:, -top_n:].std(1)
for at in range(0, len(a), 512):
    scores[at : at + 512] = np.vecdot(vectors[a[at : at + 512]], vectors[b[at : at + 512]])
scores = 0.5 * ((scores - mean[a]) / deviation[a] + (scores - mean[b]) / deviation[b])
lines = zip(words[::2], words[1::2], scores.tolist(), strict=True)
Path(output).write_text("".join([f"{first} {second} {score:.6f}\n" for first, second, score in lines]))
