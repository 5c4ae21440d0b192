"""Real sentence embeddings for `embedding_recall.py`: all-MiniLM-L6-v2 on Python's docstrings.

pip install huggingface_hub onnxruntime "tokenizers>=1"
python scripts/embed_docstrings.py vectors.npy
"""

import ast
import sys
import sysconfig
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
SKIPPED_FOLDERS = {"site-packages", "test", "tests", "idle_test"}
BATCH = 64


def sentences() -> list[str]:
    """The standard library's distinct summary lines, shortest first so that batches pad little."""
    root, found = Path(sysconfig.get_path("stdlib")), set()
    for path in root.rglob("*.py"):
        if SKIPPED_FOLDERS.isdisjoint(path.relative_to(root).parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    found.add((ast.get_docstring(node) or "").partition("\n")[0])
    return sorted((text for text in found if len(text) > 20), key=lambda text: (len(text), text))


def embed(texts: list[str]) -> np.ndarray:
    """Unit vectors (n, 384): the mean over each text's tokens, as the model was trained."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    options = SessionOptions()
    options.intra_op_num_threads = 1
    session, batches = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options), []
    for top in range(0, len(texts), BATCH):
        tokens = [np.trim_zeros(tokenizer.encode(text).ids) for text in texts[top : top + BATCH]]
        width = max(map(len, tokens))
        ids = np.array([np.pad(each, (0, width - len(each))) for each in tokens], np.int64)
        mask = np.sign(ids)  # 0 is the padding token
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        batches.append((session.run(None, inputs)[0] * mask[..., None]).sum(axis=1))
    vectors = np.concatenate(batches)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


if __name__ == "__main__":
    np.save(sys.argv[1], embed(sentences()))
